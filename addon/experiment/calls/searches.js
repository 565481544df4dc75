define("searches.get", (args) => messenger.postroomSearches.get(args));
define("searches.put", (args) => messenger.postroomSearches.put(args));
