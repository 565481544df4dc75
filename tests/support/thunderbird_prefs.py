"""The preferences of a test profile."""

from urllib.parse import quote

_OFF = """
app.update.auto app.update.enabled browser.region.update.enabled
browser.safebrowsing.blockedURIs.enabled browser.safebrowsing.downloads.enabled
browser.safebrowsing.malware.enabled browser.safebrowsing.phishing.enabled
calendar.timezone.useSystemTimezone datareporting.healthreport.uploadEnabled
datareporting.policy.dataSubmissionEnabled dom.push.connection.enabled
extensions.getAddons.cache.enabled extensions.systemAddon.update.enabled extensions.update.enabled
mail.biff.play_sound mail.biff.show_alert mail.inappnotifications.enabled
mail.shell.checkDefaultClient mailnews.database.global.indexer.enabled mailnews.start_page.enabled
media.gmp-manager.updateEnabled network.captive-portal-service.enabled
network.connectivity-service.enabled network.dns.native_https_query network.manage-offline-status
network.proxy.allow_bypass network.proxy.failover_direct offline.autoDetect
remote.prefs.recommended toolkit.telemetry.enabled toolkit.telemetry.unified
"""
_ON = """
app.update.disabledForTesting devtools.console.stdout.chrome devtools.console.stdout.content
mail.provider.suppress_dialog_on_startup mail.spotlight.firstRunDone
mail.startup.enabledMailCheckOnce network.dns.disablePrefetch network.proxy.socks5_remote_dns
network.proxy.socks_remote_dns
"""
_BLANK = "browser.region.network.url mailnews.auto_config_url toolkit.telemetry.server"


def quiet(dead_port):
    """Nothing asks the user, and all that is not for loopback goes to a port that refuses it."""
    prefs = {
        **dict.fromkeys(_OFF.split(), False),
        **dict.fromkeys(_ON.split(), True),
        **dict.fromkeys(_BLANK.split(), ""),
        "calendar.timezone.local": "Europe/Berlin",
        "extensions.autoDisableScopes": 0,
        "extensions.startupScanScopes": 5,
        "mail.rights.version": 1,
        "mailnews.start_page_override.mstone": "ignore",
        "network.proxy.type": 1,
        "network.trr.mode": 5,
        "security.OCSP.enabled": 0,
        "services.settings.server": "data:,#remote-settings-dummy/v1",
        "telemetry.fog.test.localhost_port": -1,
    }
    for scheme in ("http", "ssl", "socks"):
        prefs[f"network.proxy.{scheme}"] = "127.0.0.1"
        prefs[f"network.proxy.{scheme}_port"] = dead_port
    return prefs


def accounts(user, imap_port, smtp_port):
    """account1 is IMAP, with the identity id1. account2 is Local Folders."""
    root = f"imap://{quote(user)}@127.0.0.1"
    groups = {
        "accountmanager": {
            "accounts": "account1,account2",
            "defaultaccount": "account1",
            "localfoldersserver": "server2",
        },
        "account.account1": {"server": "server1", "identities": "id1"},
        "account.account2": {"server": "server2"},
        "server.server1": {
            "type": "imap",
            "hostname": "127.0.0.1",
            "port": imap_port,
            "userName": user,
            "name": user,
            "socketType": 0,
            "authMethod": 3,
            "login_at_startup": False,
            "check_new_mail": False,
            "autosync_offline_stores": False,  # it would race with `sync`
            "using_subscription": False,
        },
        "server.server2": {
            "type": "none",
            "hostname": "Local Folders",
            "userName": "nobody",
            "name": "Local Folders",
        },
        "identity.id1": {
            "useremail": user,
            "fullName": "Ada Example",
            "valid": True,
            "smtpServer": "smtp1",
            "archive_folder": f"{root}/Archive",
            "draft_folder": f"{root}/Drafts",
            "fcc_folder": f"{root}/Sent",
        },
        "smtp": {"defaultserver": "smtp1"},
        "smtpserver.smtp1": {
            "hostname": "127.0.0.1",
            "port": smtp_port,
            "authMethod": 1,
            "try_ssl": 0,
        },
    }
    prefs = {f"mail.{g}.{key}": value for g, keys in groups.items() for key, value in keys.items()}
    return {**prefs, "mail.smtpservers": "smtp1"}
