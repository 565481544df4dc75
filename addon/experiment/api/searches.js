"use strict";

// Experiment scripts share one global scope, so each keeps its names inside a block.
{
  const { MailServices } = ChromeUtils.importESModule("resource:///modules/MailServices.sys.mjs");

  // Any other kind of error reaches the caller as "An unexpected error occurred".
  const explained = (work) => async (args) => {
    try {
      return await work(MailServices.accounts.getAccount(args.account).incomingServer, args);
    } catch (error) {
      throw new ExtensionUtils.ExtensionError(error.message ?? String(error));
    }
  };

  const { VirtualFolderHelper } = ChromeUtils.importESModule(
    "resource:///modules/VirtualFolderWrapper.sys.mjs",
  );

  const childOf = (parent, name) =>
    parent?.subFolders.find((child) => child.name.toLowerCase() === name.toLowerCase());

  const locate = (server, key) => {
    const levels = key.split("/");
    const name = levels.pop();
    const parent = levels.reduce(childOf, server.rootFolder);
    return { parent, name, folder: childOf(parent, name) };
  };

  const textOf = (folder) => {
    if (!folder?.getFlag(Ci.nsMsgFolderFlags.Virtual)) {
      return null;
    }
    const { searchFolderURIs, searchString, onlineSearch } =
      VirtualFolderHelper.wrapVirtualFolder(folder);
    return `scope=${searchFolderURIs}\nterms=${searchString}\nsearchOnline=${onlineSearch}\n`;
  };

  const holdsMail = ({ filePath }) => filePath.exists() && filePath.isFile() && filePath.fileSize > 0;

  const put = (server, { key, text, expected }) => {
    const { parent, name, folder } = locate(server, key);
    if (textOf(folder) !== expected) {
      return false;
    }
    if (!parent || (folder && expected === null)) {
      throw new Error(parent ? "A folder has that name" : "There is no such parent folder");
    }
    if (text === null) {
      if (folder.hasSubFolders || holdsMail(folder)) {
        throw new Error("The saved search has folders or mail in its place");
      }
      // A summary that stays behind would come back as an empty folder.
      const summary = folder.summaryFile;
      parent.propagateDelete(folder, true);
      folder.ForceDBClosed();
      if (summary.exists()) {
        summary.remove(false);
      }
    } else {
      const [, scope, terms, online] = /^scope=(.*)\nterms=(.*)\nsearchOnline=(.*)\n$/.exec(text);
      const searched = scope.split("|").map((uri) => MailServices.folderLookup.getFolderForURL(uri));
      if (searched.includes(null)) {
        throw new Error("A folder that is to be searched does not exist");
      }
      if (folder) {
        const search = VirtualFolderHelper.wrapVirtualFolder(folder);
        Object.assign(search, { searchString: terms, onlineSearch: online === "true" });
        search.searchFolders = searched;
        search.cleanUpMessageDatabase();
      } else {
        VirtualFolderHelper.createNewVirtualFolder(name, parent, searched, terms, online === "true");
      }
    }
    MailServices.accounts.saveVirtualFolders();
    return true;
  };

  this.postroomSearches = class extends ExtensionCommon.ExtensionAPI {
    getAPI() {
      const get = (server, { key }) => textOf(locate(server, key).folder);
      return { postroomSearches: { get: explained(get), put: explained(put) } };
    }
  };
}
