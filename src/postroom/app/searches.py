"""The saved searches that the assistant may see."""

from postroom.app.room import Postroom
from postroom.model.errors import PostroomError
from postroom.model.folder_names import comparable, role_named
from postroom.model.query import In, InAccount, Labelled, Tagged
from postroom.query.parser import parse_query
from postroom.query.tree import terms
from postroom.state import saved_searches
from postroom.state.saved_searches import SavedSearch


def visible_searches(room: Postroom) -> dict[str, SavedSearch]:
    """Without those that name what has since been hidden. Raises StorageError."""
    try:
        room.state.path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError:
        pass  # opening it gives the better error
    with room.state.reading() as db:
        saved = saved_searches.load(db)
    return {key: each for key, each in saved.items() if not _names_hidden(room, each.query)}


def _names_hidden(room: Postroom, text: str) -> bool:
    try:
        query = parse_query(text)
    except PostroomError:
        return False
    for term, _ in terms(query):
        match term:
            case InAccount(name) if comparable(name) in room.hidden_names:
                return True
            case In(name) | Labelled(name) | Tagged(name) if not role_named(name):
                if any(account.hides_folder(name, ()) for account in room.accounts):
                    return True
    return False
