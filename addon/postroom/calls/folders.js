define("folders.list", async ({ account }) =>
  (await messenger.folders.query({ accountId: account })).map((folder) => ({
    id: folder.id,
    path: folder.path,
    isSearch: folder.isVirtual,
    isTrash: folder.specialUse.includes("trash"),
  })),
);

define("folders.count", async ({ folder }) => {
  const info = await messenger.folders.getFolderInfo(folder);
  return info.totalMessageCount;
});

define("folders.create", async ({ parent, name }) => {
  return (await messenger.folders.create(parent, name)).id;
});

define("folders.rename", async ({ folder, name }) => {
  await messenger.folders.rename(folder, name);
});

define("folders.move", async ({ folder, parent }) => {
  await messenger.folders.move(folder, parent);
});

// Outside the Trash, this only moves the folder there.
define("folders.delete", async ({ folder }) => {
  const { totalMessageCount } = await messenger.folders.getFolderInfo(folder);
  if (totalMessageCount > 0 || (await messenger.folders.getSubFolders(folder)).length > 0) {
    throw new Error("The folder is not empty");
  }
  await messenger.folders.delete(folder);
});
