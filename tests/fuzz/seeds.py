"""Small sound inputs, for the fuzzer to damage."""

import struct

QUERY = (
    b'from:ann@example.org (subject:"a b" OR -has:attachment) after:2020-01-31 larger:5M '
    b"is:unread in:Inbox newer_than:3d {x y} lea* NOT tag:work on:2020-02 size:>1k header:x-a=b"
)
MIME = b"""From: =?utf-8?q?Ann_=C3=A9?= <ann@example.org> (note)
To: group: "Bo, b" <bo@example.org>, cy@example.org;
Subject: Re: [list] =?iso-8859-1?b?6Q==?= lease
Date: Mon, 1 Jan 2024 10:00:00 +0100 (CET)
Message-ID: <1@example.org>
References: <0@example.org>
List-Unsubscribe: <mailto:u@example.org>
Content-Type: multipart/mixed; boundary="b"

--b
Content-Type: text/plain; charset=utf-8; format=flowed
Content-Transfer-Encoding: quoted-printable

Hello =C3=A9=
--b
Content-Type: message/rfc822

Content-Type: text/html; charset=utf-16

<p>inner
--b
Content-Disposition: attachment; filename*0*=utf-8''a%20; filename*1=b.pdf
Content-Transfer-Encoding: base64

JVBERg==
--b--
"""
MBOX = (
    b"From a@example.org Mon Jan  1 10:00:00 2024\nSubject: a\nContent-Length: 8\n\n>From x\n\n"
    b"From - Tue Jan  2 10:00:00 2024\r\nX-Mozilla-Status: 0001\r\nSubject: b\r\n\r\ntwo\r\n"
)
HTML = b"""<style>@media screen{.a>b,#c[x="y"]{color:rgb(1,2,3);font-size:1.5em}}/* c */</style>
<table bgcolor=#fff><tr><td colspan=2 class=a><b>one</b> &amp; &#233;</td></tr></table><!-- c -->
<ol start=3><li><a href="https://example.org/?a=b">two</a></ol><blockquote><pre>three</pre>
</blockquote><div style="margin:-1px 0;opacity:.9;background:url(x)"><img alt=x><br></div>"""
QUOTES = b"""Yes.

On Mon, 1 Jan 2024 at 10:00, Ann <ann@example.org> wrote:
> Shall we sign the lease on Monday?
>> Earlier

-----Original Message-----
From: Ann [mailto:ann@example.org]
Sent: Monday
Subject: Lease

Shall we sign the lease on Monday?
--\x20
Sent from my phone
"""
MORK = b"""// <!-- <mdb:mork:z v="1.4"/> -->
< <(a=c)> (80=m)(81=subject)>
<(90=caf$C3$A9 \\) x)>
{1:^80 {(k^81:c)(s=9)} [1(^81^90)] [2:^80(^81=two)] 3 }
@$${1{@ <(90=new)> {-1:^80 [-1 -(^81=)] - 2 } @$$}1}@
"""
PREFS = b"""// c
/* d */ user_pref("mail.accountmanager.accounts", "a");
user_pref("mail.account.a.server", 's');
user_pref("mail.account.a.identities", "i");
user_pref("mail.identity.i.useremail", "\\u00e9\\x41@example.org");
user_pref("mail.server.s.type", "imap");
user_pref("mail.server.s.port", 993);
user_pref("mailnews.tags.t.tag", true);
"""
MBSYNC = b"""IMAPAccount a
Host example.org
Port 993
PassCmd "echo \\"x\\"" # c

IMAPStore far
Account a

MaildirStore near
Path ~/mail/

Channel c
Far :far:
Near :near:x
Patterns * !Trash
"""
MBSYNC_STATE = (
    b"FarUidValidity 1\nMaxExpiredFarUid 0\n\n1 2 S\n3 0 \n\0005\n> 3 0 4\n| 1 2\n_ 5 0\n"
)
FILTERS = b"""version="9"
name="a \\"b\\""
enabled="yes"
type="17"
action="Move to folder"
actionValue="mailbox://nobody@Local%20Folders/A"
action="Change priority"
actionValue="High"
condition="AND (subject,contains,\\"x)\\") AND (size,is greater than,5)"
name="c"
action="AddTag"
actionValue="$label1"
condition="OR (date,is before,01-Jan-2024) OR (age in days,is less than,3) OR (status,is,read)"
"""
SEARCHES = (
    b"uri=mailbox://a/b\nscope=x|y\nterms=AND (from,is,a@example.org) OR (date,is,31-Dec-2023)\n"
)
SIEVE = b"""require ["fileinto", "imap4flags"];
# rule:[a]
if allof (header :matches "subject" "*a\\"b?", not size :over 5K) { fileinto :copy "A"; stop; }
elsif address :domain :is ["from", "to"] "example.org" { addflag "\\\\Seen"; } /* c */
else { vacation text:
..x
.
; }
"""
RULE = b"FREQ=MONTHLY;INTERVAL=2;COUNT=9;BYDAY=-1MO,TU;BYSETPOS=1;BYMONTH=1,3;BYHOUR=9;WKST=SU"
OTHER_RULE = b"FREQ=YEARLY;BYWEEKNO=1,53;BYYEARDAY=-1,2;BYMONTHDAY=2;UNTIL=99991231T235959Z"
CALENDAR = b"""BEGIN:VCALENDAR
BEGIN:VTIMEZONE
TZID:Own
BEGIN:STANDARD
DTSTART:19701025T030000
RRULE:FREQ=YEARLY;BYMONTH=10;BYDAY=-1SU
TZOFFSETFROM:+0200
TZOFFSETTO:+0100
END:STANDARD
END:VTIMEZONE
BEGIN:VEVENT
UID:1
DTSTART;TZID=Own:20240101T100000
DURATION:P1DT1H
RRULE:FREQ=WEEKLY;COUNT=5
EXDATE:20240108T090000Z
RDATE;VALUE=PERIOD:20240301T100000Z/PT1H
SUMMARY;ENCODING=QUOTED-PRINTABLE:a=
b\\, c
ATTENDEE;CN="A, b";PARTSTAT=ACCEPTED:mailto:a@example.org
BEGIN:VALARM
ACTION:DISPLAY
TRIGGER:-PT5M
END:VALARM
END:VEVENT
BEGIN:VEVENT
UID:1
RECURRENCE-ID;RANGE=THISANDFUTURE:20240115T090000Z
DTSTART;VALUE=DATE:20240116
DTEND:20240118
END:VEVENT
END:VCALENDAR
"""
CARD = b"""BEGIN:VCARD
VERSION:2.1
N;CHARSET=utf-8;ENCODING=QUOTED-PRINTABLE:=C3=A9;A=
nn
item1.EMAIL;TYPE="work,x";PREF=1:a@example.org
item1.X-ABLabel:_$!<Home>!$_
ADR:;;a\\;b;c
BDAY:--0229
NOTE:a\\n
 b
END:VCARD
"""
IMAP = b"""1 (UID 7 FLAGS (\\Seen) X-GM-LABELS ("a\\"b") BODY[HEADER] "x")
2 (UID 8 INTERNALDATE "01-Jan-2024 10:00:00 +0100" BODYSTRUCTURE (("text" "plain" NIL NIL NIL \
"7bit" 1 1)("image" "png" NIL NIL NIL "base64" 999999) "mixed" ("boundary" "b")))
1 1:3,5 7:10
12"""
IMAP_LIST = b'(\\Noselect) "/" "a\\"b"\n() NIL INBOX'
JSONC = b'{"a": [1, "b\\"//", {"c": null},], /* d */ // e\n}'
FRAME = b'{"id": 1, "result": [{"a": "\\ud83d"}, 1.5e3]}'


def _attribute(level, name, value):
    return struct.pack("<BHHI", level, name, 0, len(value)) + value + b"\0\0"


TNEF = b"".join(
    [
        b"\x78\x9f\x3e\x22\0\0",
        _attribute(1, 0x9007, struct.pack("<I", 1252)),
        _attribute(1, 0x800C, b"body\xe9"),
        _attribute(2, 0x9002, b""),
        _attribute(2, 0x800F, b"data"),
        _attribute(2, 0x9005, struct.pack("<IHHII", 1, 0x1F, 0x3707, 1, 4) + b"a\0b\0"),
    ]
)
