"""The flags of `postroom setup`. Kept apart, since every command's start-up loads them."""

import argparse

from postroom.config.providers import PROVIDERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("address", nargs="?", help="the mail address; asked for if left out")
    add("--name", help="the account's name; by default, from the address")
    add("--provider", choices=list(PROVIDERS), help="use this preset, and look nothing up")
    add("--imap", metavar="SERVER", help="HOST[:PORT], perhaps after tls://, starttls://, none://")
    add("--smtp", metavar="SERVER", help="likewise; or off, not to send")
    add("--user", help="the login name, where it is not the address")
    add("--ca-file", metavar="FILE", help="a PEM file of certificates to trust")
    secret = parser.add_mutually_exclusive_group().add_argument
    secret("--password-stdin", action="store_true", help="read the password from standard input")
    secret("--password-env", metavar="VARIABLE", help="always take the password from this variable")
    secret("--password-command", metavar="COMMAND", help="always run this to get the password")
    secret(
        "--oauth",
        metavar="KEY=VALUE",
        action="append",
        help="sign in with OAuth, as in client_id=ID; repeat for more keys",
    )
    # Known only to be refused, without being printed back.
    add("--password", nargs="?", const="", help=argparse.SUPPRESS)
    add("--device", action="store_true", help="with OAuth, sign in by a code on another device")
    add("--no-keyring", action="store_true", help="keep the password in a private file")
    add("--no-sync", action="store_true", help="leave the first sync for later")
    add("--yes", action="store_true", help="accept the accounts or servers that were found")
