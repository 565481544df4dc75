"use strict";

{
  /** The contact's vCard, or null. Thunderbird finds an id in whichever book has it first. */
  const cardOf = async (book, id) => {
    await messenger.addressBooks.get(book);
    let contact;
    try {
      contact = await messenger.contacts.get(id);
    } catch (fault) {
      if (/could not be found/.test(fault.message)) {
        return null;
      }
      throw new Refusal("unsupported", "Thunderbird cannot parse this card, so it is left as it is.");
    }
    if (contact.parentId === book) {
      return contact.properties.vCard;
    }
    if ((await messenger.contacts.list(book)).some((each) => each.id === id)) {
      throw new Refusal("ambiguous", "Two books hold a card with this UID.", "Edit it in Thunderbird.");
    }
    return null;
  };

  define("contacts.books", async () => (await messenger.addressBooks.list()).map(({ id }) => id));

  define("contacts.get", async ({ book, id }) => {
    const vCard = await cardOf(book, id);
    if (vCard === null) {
      return null;
    }
    const lists = [];
    for (const list of await messenger.mailingLists.list(book)) {
      if ((await messenger.mailingLists.listMembers(list.id)).some((each) => each.id === id)) {
        lists.push(list.id);
      }
    }
    return { vCard, lists };
  });

  // Creates (nothing expected), replaces, or deletes (no vCard).
  define("contacts.put", async ({ book, id, vCard, lists, expected }) => {
    if ((await cardOf(book, id)) !== expected) {
      throw new Refusal("stale", "The contact has changed in Thunderbird.", "Read it again.");
    }
    if (vCard === null) {
      await messenger.contacts.delete(id);
    } else if (expected !== null) {
      await messenger.contacts.update(id, { vCard });
    } else {
      await messenger.contacts.create(book, id, { vCard });
      for (const list of await messenger.mailingLists.list(book)) {
        if (lists.includes(list.id)) {
          await messenger.mailingLists.addMember(list.id, id);
        }
      }
    }
  });
}
