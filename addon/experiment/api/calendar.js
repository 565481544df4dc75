"use strict";

// Experiment scripts share one global scope, so each keeps its names inside a block.
{
  // Any other kind of error reaches the caller as "An unexpected error occurred".
  const explained = (work) => async (args) => {
    try {
      return await work(args);
    } catch (error) {
      throw new ExtensionUtils.ExtensionError(error.message ?? String(error));
    }
  };

  this.postroomCalendar = class extends ExtensionCommon.ExtensionAPI {
    getAPI() {
      return { postroomCalendar: {} };
    }
  };
}
