"use strict";

define("calendar.get", (args) => messenger.postroomCalendar.get(args));
define("calendar.put", (args) => messenger.postroomCalendar.put(args));
define("calendar.edit", (args) => messenger.postroomCalendar.edit(args));
define("calendar.refresh", (args) => messenger.postroomCalendar.refresh(args));
