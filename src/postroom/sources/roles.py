"""Guesses folders' roles from their names, for sources that do not declare them."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import filterfalse

from postroom.model.folders import Folder, Role

# Best first: a role goes to the folder whose name comes earliest.
_NAMES = {
    Role.INBOX: """
        Inbox, Posteingang, Boîte de réception, Bandeja de entrada, Recibidos, Posta in arrivo,
        Caixa de entrada, Postvak IN, Inkorg, Inkorgen, Indbakke, Innboks, Saapuneet, Postilaatikko,
        Odebrane, Skrzynka odbiorcza, Doručená pošta, Beérkezett üzenetek, Beérkező levelek,
        Mesaje primite, Gelen Kutusu, Входящие, Вхідні, Εισερχόμενα, דואר נכנס, البريد الوارد,
        受信トレイ, 受信箱, 收件箱, 收件匣, 받은편지함, Kotak Masuk, Hộp thư đến, กล่องจดหมาย""",
    Role.SENT: """
        Sent, Sent Items, Sent Mail, Sent Messages, SentMail, Gesendet, Gesendete Elemente,
        Gesendete Objekte, Gesendete Nachrichten, Envoyés, Éléments envoyés, Messages envoyés,
        Objets envoyés, Enviados, Elementos enviados, Mensajes enviados, Enviadas, Itens enviados,
        E-mails enviados, Correio enviado, Mensagens enviadas, Enviats, Posta inviata, Inviata,
        Inviati, Elementi inviati, Verzonden, Verzonden items, Verzonden berichten, Skickat,
        Skickade, Skickade objekt, Sendt, Sendt post, Sendte elementer, Sendte e-mails, Lähetetyt,
        Lähetetyt viestit, Wysłane, Elementy wysłane, Odeslané, Odeslaná pošta, Odoslané,
        Odoslaná pošta, Elküldött, Elküldött elemek, Elküldött levelek, Trimise, Mesaje trimise,
        Elemente trimise, Poslano, Gönderilenler, Gönderilmiş Öğeler, Gönderilmiş Postalar,
        Отправленные, Надіслані, Відправлені, Изпратени, Απεσταλμένα, נשלח, פריטים שנשלחו,
        דואר יוצא, البريد المرسل, العناصر المرسلة, 送信済み, 送信済みメール, 送信済みアイテム,
        送信済みトレイ, 已发送, 已发送邮件, 已发邮件, 寄件備份, 已傳送, 보낸편지함, Terkirim,
        Email Terkirim, Thư đã gửi, Đã gửi, ส่งแล้ว, भेजे गए""",
    Role.DRAFTS: """
        Drafts, Draft, Entwürfe, Entwurf, Brouillons, Borradores, Esborranys, Bozze, Rascunhos,
        Concepten, Utkast, Kladder, Kladd, Luonnokset, Wersje robocze, Kopie robocze, Robocze,
        Szkice, Koncepty, Piszkozatok, Ciorne, Schițe, Mesaje nefinalizate, Skice, Taslaklar,
        Черновики, Чернетки, Чернови, Πρόχειρα, טיוטות, المسودات, مسودات, 下書き, 草稿, 草稿箱,
        草稿匣, 임시보관함, Draf, Thư nháp, ร่างจดหมาย, ड्राफ़्ट""",
    Role.ARCHIVE: """
        Archive, Archives, Archived, Archiv, Archiviert, Archivés, Archivo, Archivados, Arxiu,
        Archivio, Archiviati, Arquivo, Arquivo Morto, Arquivados, Arquivadas, Archief, Gearchiveerd,
        Arkiv, Arkiverade, Arkisto, Archiwum, Zarchiwizowane, Archívum, Arhivă, Arşiv, Архив, Архів,
        Αρχειοθήκη, ארכיון, الأرشيف, アーカイブ, アーカイブ済み, 归档, 已归档, 存档, 封存, 보관함,
        Arsip, Lưu trữ""",
    Role.TRASH: """
        Trash, Deleted Items, Deleted Messages, Bin, Deleted, Wastebasket, Recycle Bin, Papierkorb,
        Gelöschte Elemente, Gelöschte Objekte, Gelöscht, Corbeille, Éléments supprimés,
        Messages supprimés, Papelera, Elementos eliminados, Eliminados, Paperera, Cestino,
        Posta eliminata, Elementi eliminati, Lixeira, Lixo, Itens Excluídos, Itens Eliminados,
        Prullenbak, Prullenmand, Verwijderde items, Papperskorg, Papperskorgen, Borttaget,
        Borttagna objekt, Papirkurv, Slettet post, Slettede elementer, Roskakori, Poistetut, Kosz,
        Elementy usunięte, Koš, Odstraněná pošta, Kuka, Törölt elemek, Coș de gunoi,
        Elemente șterse, Smeće, Çöp Kutusu, Silinmiş Öğeler, Корзина, Удаленные, Кошик, Видалені,
        Кошче, Κάδος απορριμμάτων, Διαγραμμένα, אשפה, פריטים שנמחקו, المهملات, سلة المهملات,
        العناصر المحذوفة, ゴミ箱, ごみ箱, 削除済みアイテム, 已删除, 已删除邮件, 废件箱, 废纸篓,
        垃圾桶, 刪除的郵件, 휴지통, 지운 편지함, Sampah, Thùng rác, ถังขยะ, ट्रैश""",
    Role.JUNK: """
        Junk, Spam, Junk Email, Junk Mail, Bulk Mail, Spamverdacht, Unerwünscht,
        Courrier indésirable, Indésirables, Pourriel, Pourriels, Correo no deseado, No deseado,
        Correu brossa, Posta indesiderata, Indesiderata, Lixo Eletrônico, E-mail de Lixo,
        Ongewenste e-mail, Ongewenst, Skräppost, Uønsket mail, Uønsket post, Søppelpost, Roskaposti,
        Wiadomości-śmieci, Niechciane, Nevyžádaná pošta, Nevyžiadaná pošta, Levélszemét,
        E-mail nedorit, Gereksiz E-posta, İstenmeyen, Спам, Нежелательная почта, Небажана пошта,
        Ανεπιθύμητα, ספאם, דואר זבל, الرسائل غير المرغوب فيها, 迷惑メール, 垃圾邮件, 垃圾郵件,
        스팸함, 스팸, 정크 메일, Thư rác, จดหมายขยะ, स्पैम""",
    Role.ALL: """
        All Mail, Alle Nachrichten, Tous les messages, Tutti i messaggi, Todos os e-mails,
        Todo o correio, Alle e-mail, Alle berichten, All e-post, Kaikki viestit, Všechny zprávy,
        Összes levél, Tüm Postalar, Вся почта, Уся пошта, すべてのメール, 所有邮件, 全部郵件,
        전체보관함""",
    Role.FLAGGED: """
        Starred, Flagged, Markiert, Suivis, Messages suivis, Destacados, Speciali, Com estrela,
        Met ster, Stjärnmärkt, Stjernemerket, Tähdelliset, Oznaczone gwiazdką, S hvězdičkou,
        Csillagozott, Yıldızlı, Помеченные, Із зірочкою, スター付き, 已加星标, 已加星號,
        별표편지함""",
    Role.IMPORTANT: """
        Important, Wichtig, Importants, Importantes, Importante, Importanti, Belangrijk, Viktigt,
        Viktig, Tärkeät, Ważne, Důležité, Fontos, Önemli, Важное, Важливі, 重要, 重要邮件, 重要郵件,
        중요, 중요편지함""",
}
# "All", in words that mean a to-do list or nothing special outside Gmail.
_ALL_IN_GMAIL = ("todos", "wszystkie")
_GMAIL_PARENTS = ("gmail", "googlemail")
# Each client makes its own of these, so an account often has several.
_SHARED_ROLES = (Role.TRASH, Role.JUNK, Role.SENT)


def with_roles(folders: Iterable[Folder]) -> list[Folder]:
    """Fill in roles from names, keeping those already set.

    Folders keep their order, but for those that share a role: the best of them (one whose
    role was given, else the best named) takes the earliest of their places.
    """
    result = list(folders)
    places_by_role: dict[Role, list[int]] = {}
    candidates = []
    for place, folder in enumerate(result):
        if folder.role:
            places_by_role.setdefault(folder.role, []).append(place)
        elif match := _match(folder.name):
            candidates.append((*match, place))
    for _, role, place in sorted(candidates):
        if role not in places_by_role or role in _SHARED_ROLES:
            places_by_role.setdefault(role, []).append(place)
            result[place] = result[place]._replace(role=role)
    for places in places_by_role.values():
        best_first = [result[place] for place in places]
        for place, folder in zip(sorted(places), best_first, strict=True):
            result[place] = folder
    return result


def with_roles_in_opened(opened: str, folders: Iterable[Folder]) -> list[Folder]:
    """Searches leave out Trash and Junk, but whoever opens spam.mbox wants to search it."""
    return [
        Folder(opened)
        if folder.name == opened and folder.role in (Role.TRASH, Role.JUNK)
        else folder
        for folder in with_roles(folders)
    ]


def role_named(name: str) -> Role | None:
    """The role that a folder's name suggests, whatever other folders there are."""
    match = _match(name)
    return match[1] if match else None


def _match(name: str) -> tuple[tuple[bool, int, bool, bool], Role] | None:
    """Return a name's rank, where the lowest is best, and its role."""
    *parents, leaf = name.split("/")
    if not parents and "." in leaf:  # mbsync's Flatten, and files named after such folders
        *parents, leaf = leaf.split(".")
    # Some servers keep every folder under INBOX, so its children count as top level.
    parent = _plain(parents[0]).strip("[]") if parents else ""
    in_gmail = parent in _GMAIL_PARENTS and parents[0].startswith("[")
    if len(parents) > 1 or (parents and parent != "inbox" and not in_gmail):
        return None
    plain = _plain(leaf)
    found = (Role.ALL, 0) if in_gmail and plain in _ALL_IN_GMAIL else _ranked_names().get(plain)
    if not found or (parents and found[0] is Role.INBOX):
        return None
    role, rank = found
    # Gmail's own folder beats a label of the same name.
    return (not in_gmail, rank, bool(parents), name != "INBOX"), role


@cache
def _ranked_names() -> dict[str, tuple[Role, int]]:
    return {
        name: (role, rank)
        for role, names in _NAMES.items()
        for rank, name in enumerate(_plain(names).split(","))
    }


def _plain(name: str) -> str:
    """Drop case, accents, spaces, hyphens and underscores."""
    words = unicodedata.normalize("NFKD", name.casefold()).replace("-", "").replace("_", "").split()
    return "".join(filterfalse(unicodedata.combining, "".join(words)))
