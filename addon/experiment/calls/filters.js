define("filters.get", (args) => messenger.postroomFilters.get(args));
define("filters.put", (args) => messenger.postroomFilters.put(args));
