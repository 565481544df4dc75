define("sending.check", async (args) => {
  const obstacle = await messenger.postroomSending.check(args);
  if (obstacle) {
    throw new Refusal(...obstacle);
  }
});
define("sending.send", (args) => messenger.postroomSending.send(args));
define("sending.markOriginal", (args) => messenger.postroomSending.markOriginal(args));
