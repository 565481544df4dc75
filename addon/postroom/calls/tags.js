define("tags.list", async () =>
  Object.fromEntries((await messenger.messages.tags.list()).map(({ key, tag }) => [key, tag])),
);

define("tags.create", async ({ key, name, colour }) => {
  await messenger.messages.tags.create(key, name, colour);
});
