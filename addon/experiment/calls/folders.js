define("folders.refresh", (args) => messenger.postroomFolders.refresh(args));
define("folders.check", (args) => messenger.postroomFolders.check(args));
