"use strict";

define("folders.refresh", (args) => messenger.postroomFolders.refresh(args));
