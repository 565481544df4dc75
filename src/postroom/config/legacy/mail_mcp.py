"""mail-mcp's file and variables, in its order of precedence."""

import os
import re
from pathlib import Path

from postroom.config.keys import NAME
from postroom.config.kinds import Spot
from postroom.config.legacy import mail_mcp_variables as variables
from postroom.config.legacy.fields import (
    ENVIRONMENT,
    Fields,
    Translation,
    located,
    section_with,
    variable,
)
from postroom.config.legacy.mail_mcp_account import read_account
from postroom.config.legacy.mail_mcp_policy import read_limits, restrictions
from postroom.config.settings import Limit
from postroom.config.tables import Values

_SUBSTITUTION = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
_DEFAULT = "default"


def from_file(document: Values, path: Path) -> Translation:
    spot = Spot(path)
    root = Fields(_substituted(document, spot), spot)
    root.ignore("$schema", "logLevel", "poolSize")
    limits = read_limits(root.under("limits"))
    folder, default = root.take("attachmentsDir", NAME), root.take("defaultAccount", NAME)
    listed = root.under("accounts")
    root.finish()
    tables = {name: listed.raw(name) for name in listed.keys()}  # noqa: SIM118
    is_merged = bool(variable("MAIL_IMAP_HOST"))
    if is_merged:
        own = tables.get(_DEFAULT, {})
        tables[_DEFAULT] = variables.with_account_variables(own) if isinstance(own, dict) else own
    if not tables:
        raise listed.spot.error("is missing or empty", "Add an account, or set MAIL_IMAP_HOST.")
    if default and default not in tables:
        raise root.at("defaultAccount").error("names no account")
    default = default or _chosen(list(tables))
    if connect := variables.connect_variables():
        if not default:
            raise root.at("defaultAccount").error("is missing, and MAIL_*_CONNECT needs it")
        tables[default] = variables.overlaid(tables[default], connect)
    accounts = tuple(
        read_account(name, Fields(table, listed.at(name)), limits) for name, table in tables.items()
    )
    return Translation(
        accounts,
        _variable_limits(_DEFAULT if is_merged else ""),
        default,
        located(folder) if folder else None,
    )


def from_variables(with_account: bool) -> Translation:
    """The restrictions hold even where the account is not wanted."""
    if not (with_account and variables.describes_account()):
        return Translation(limits=_variable_limits())
    given = variable("MAIL_ACCOUNT")
    name = given.text.strip() if given else _DEFAULT
    table = variables.overlaid(variables.with_account_variables({}), variables.connect_variables())
    fields = Fields(table, ENVIRONMENT.under("MAIL_IMAP_HOST"))
    account = read_account(name, fields, read_limits(Fields({}, ENVIRONMENT)))
    return Translation((account,), _variable_limits(), name)


def _variable_limits(name: str = "") -> tuple[Limit, ...]:
    values = restrictions(Fields(variables.restriction_variables(), ENVIRONMENT))
    return (Limit(section_with(values), name),) if values else ()


def _chosen(names: list[str]) -> str | None:
    given = variable("MAIL_ACCOUNT")
    if given and given.text.strip() in names:
        return given.text.strip()
    return names[0] if len(names) == 1 else None


def _substituted(value: object, spot: Spot) -> object:
    def replacement(match: re.Match[str]) -> str:
        if not match[1]:
            return "${"
        text = os.environ.get(match[1]) or match[2]
        if text is None:
            raise spot.error(
                f"cannot be read: the environment variable {match[1]} is not set or is empty",
                "Set it for the program that starts postroom.",
            )
        return text

    if isinstance(value, dict):
        return {key: _substituted(each, spot.under(key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_substituted(each, spot.item(index)) for index, each in enumerate(value)]
    return _SUBSTITUTION.sub(replacement, value) if isinstance(value, str) else value
