"use strict";

// Experiment scripts share one global scope, so each keeps its names inside a block.
{
  const { cal } = ChromeUtils.importESModule("resource:///modules/calendar/calUtils.sys.mjs");
  const timers = ChromeUtils.importESModule("resource://gre/modules/Timer.sys.mjs");

  const IGNORED_NEWS = [
    "onStartBatch",
    "onEndBatch",
    "onAddItem",
    "onModifyItem",
    "onDeleteItem",
    "onPropertyChanged",
    "onPropertyDeleting",
  ];

  // Any other kind of error reaches the caller as "An unexpected error occurred".
  const explained = (work) => async (args) => {
    try {
      return await work(args);
    } catch (error) {
      throw new ExtensionUtils.ExtensionError(error.message ?? String(error));
    }
  };

  const calendarOf = (id) => {
    const calendar = cal.manager.getCalendarById(id);
    if (!calendar || calendar.getProperty("disabled")) {
      throw new Error("the calendar is gone or disabled");
    }
    return calendar;
  };

  const textOf = (item) => {
    if (!item) {
      return null;
    }
    const writer = Cc["@mozilla.org/calendar/ics-serializer;1"].createInstance(Ci.calIIcsSerializer);
    writer.addItems([item]);
    // Thunderbird makes these up anew each time that it loads an item from its database.
    return writer.serializeToString().replace(/^(DTSTAMP|LAST-MODIFIED)[:;].*\r\n/gm, "");
  };

  const itemOf = (text, calendar, old) => {
    const parser = Cc["@mozilla.org/calendar/ics-parser;1"].createInstance(Ci.calIIcsParser);
    parser.parseString(text);
    const items = parser.getItems();
    if (items.length !== 1) {
      throw new Error("the text is not one event or task");
    }
    const item = items[0].clone();
    item.calendar = calendar;
    item.generation = old?.generation ?? 0;
    return item;
  };

  /** Resolves to false, with nothing done, if the item is not as `expected`. */
  const ifUnchanged = (change) => async (args) => {
    const calendar = calendarOf(args.calendar);
    const old = await calendar.getItem(args.uid);
    if (textOf(old) !== args.expected) {
      return false;
    }
    if (!cal.acl.isCalendarWritable(calendar)) {
      throw new Error("the calendar cannot be written to now");
    }
    await change(calendar, old, args.text === null ? null : itemOf(args.text, calendar, old));
    return true;
  };

  const get = async ({ calendar, uid }) => textOf(await calendarOf(calendar).getItem(uid));

  // Not through Thunderbird's transactions, which would offer to mail the attendees.
  const put = ifUnchanged((calendar, old, item) => {
    if (!item) {
      return calendar.deleteItem(old);
    }
    return old ? calendar.modifyItem(item, old) : calendar.addItem(item);
  });

  const edit = ifUnchanged((calendar, old, item) => {
    const main = Services.wm.getMostRecentWindow("mail:3pane");
    if (!main) {
      throw new Error("its main window is closed");
    }
    if (cal.item.findWindow(item)) {
      throw new Error("this item is already open in a dialog");
    }
    let isFirstSave = true;
    const save = (saved, chosen, shown, listener, response) => {
      const previous = isFirstSave ? old : shown;
      isFirstSave = false;
      main.doTransaction(previous ? "modify" : "add", saved, chosen, previous, listener, response);
    };
    main.openEventDialog(item, calendar, old ? "modify" : "new", save);
  });

  /** Resolves to what went wrong, or to null. */
  const refresh = async ({ calendar: id, seconds }) => {
    const calendar = calendarOf(id);
    if (Services.io.offline) {
      return "Thunderbird is offline.";
    }
    const { promise, resolve } = Promise.withResolvers();
    const observer = {
      QueryInterface: ChromeUtils.generateQI(["calIObserver"]),
      ...Object.fromEntries(IGNORED_NEWS.map((name) => [name, () => {}])),
      onLoad() {
        const isWell = Components.isSuccessCode(calendar.getProperty("currentStatus") ?? Cr.NS_OK);
        resolve(isWell ? null : "Thunderbird could not read it from its server.");
      },
      onError: (_calendar, _code, message) => resolve(`Thunderbird said: ${message || "error"}`),
    };
    const timer = timers.setTimeout(resolve, seconds * 1000, "Thunderbird did not finish in time.");
    calendar.addObserver(observer);
    try {
      await calendar.refresh();
      return await promise;
    } finally {
      timers.clearTimeout(timer);
      calendar.removeObserver(observer);
    }
  };

  this.postroomCalendar = class extends ExtensionCommon.ExtensionAPI {
    getAPI() {
      return {
        postroomCalendar: {
          get: explained(get),
          put: explained(put),
          edit: explained(edit),
          refresh: explained(refresh),
        },
      };
    }
  };
}
