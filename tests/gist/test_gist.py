import json
import re
from datetime import datetime, timedelta, timezone

import pytest

from postroom.formats.gist.cues import Cue, codes, language
from postroom.formats.gist.gist import read_gist
from postroom.formats.gist.letter import read_letter

WEDNESDAY = datetime(2026, 6, 10, 9, tzinfo=timezone(timedelta(hours=2)))


def gist(text, subject="Re: Plan", sent=WEDNESDAY):
    return read_gist(text, subject, sent)


def asks(text, subject="Re: Plan"):
    return [each["text"] for each in gist(text, subject)["requests"]]


def lines(text):
    return text.strip().splitlines()


REQUESTS = """
The signed copy please.
It would help to have the headcount before the board meets.
We are unable to process the claim until we receive proof of address.
Mum keeps asking whether you're coming.
Perhaps you could ask Jim.
I suggest that you call the bank.
Let's discuss.
It'd be great to have you on the panel.
The attachment didn't come through.
Our records show that the invoice remains unpaid.
Please use the other account for this one.
Be sure to let me know when it is sent.
Can we talk on Monday to see if you have any issues.
Could you have someone collect it.
Mich würde interessieren, was du davon hältst.
Wir können den Antrag erst bearbeiten, wenn uns der Nachweis vorliegt.
Anbei der Vertrag mit der Bitte um Gegenzeichnung.
Das müsstest du noch freigeben.
Wirf mal einen Blick drauf.
Sobald ich dein OK habe, schicke ich es raus.
Je me demandais si tu avais encore la perceuse.
Je n'arrive pas à ouvrir le fichier.
Me preguntaba si tendrías un rato el jueves.
En cuanto me des el ok, lo envío.
承認をいただかないと先に進めません。
只有你还没回复了。
Please review the draft and call me if you have questions.
Could you take the minutes.
Send me the floor plan before we meet.
It would help if you signed both copies.
We are still missing your bank details.
I can't file the claim without your signature.
pls fwd to accounts
hi ada can you call me
Hey are we on?
Don't forget to return the key.
Your thoughts on section two would be much appreciated.
I was wondering if the room is free.
Are we still on for lunch?
Can you tell me if there are any problems with the lease?
Hope you are well, and could you resend the link?
Mind having a quick look at the appendix
Just need a yes from you and I can order.
I'd like to hear what you make of the offer.
The only thing holding this up is your approval.
Thanks in advance for the slides.
If you have questions let me know, but please return the form.
Kindly arrange payment of the enclosed invoice.
Schick mir doch mal die Fotos vom Ausflug.
Koennten Sie den Termin verschieben
Wir warten noch auf Ihre Unterlagen.
Ich wäre Ihnen für eine kurze Einschätzung sehr dankbar.
Gib kurz Bescheid, ob das so passt.
Wir bitten um Überweisung des offenen Betrags.
Kommst du zum Grillen
Denk dran, den Beamer mitzubringen.
Merci de bien vouloir signer les deux exemplaires.
Il me faudrait une copie du bail.
Tiens-moi au courant.
Je vous serais reconnaissante de me rappeler.
Il faut que tu valides la maquette.
Pense à réserver la salle.
Ça te dit un café
Mándame las fotos cuando puedas.
Le agradecería que revisara el contrato.
Nos falta tu firma en el acta.
Quedo a la espera de su confirmación.
Favor de enviar el comprobante.
Dime qué día te viene mejor.
資料のご確認をお願いいたします。
ご確認のほどよろしくお願いいたします。
候補日をいくつか教えていただけないでしょうか。
署名のうえご返送ください。
写真、あとで送ってね。
ご意見を伺えれば幸いです。
烦请审批这份采购申请。
麻煩您把合約寄回來。
这个方案你觉得行不行
记得把钥匙还给前台。
我们还需要您的签字。
有空给我回个电话。
Fammi sapere se la data va bene.
Ti chiedo di firmare il modulo.
Preciso que você aprove o orçamento.
Me avisa quando chegar.
Kun je de offerte nog even nakijken.
Ik hoor graag of dit lukt.
Пришлите, пожалуйста, подписанный договор.
Onko sinulla aikaa huomenna?
견적서를 보내 주세요.
"""
NO_REQUESTS = """
Do as you please.
Yes please!
I like your idea.
I love you.
I want you to know how grateful we are.
Thanks for your comments, they were helpful.
Sorry to have missed your call.
I can't wait until you get here.
I don't need your signature after all.
Call if any questions.
He is reading it and will get back to us.
Did you enjoy the long weekend?
Ich sag dir Bescheid.
Ich frage nach und melde mich dann.
Den Schlüssel kannst du jederzeit am Empfang abholen.
Mach dir keine Sorgen.
Eine Antwort ist nicht nötig.
Je te laisse tranquille.
Quiero que sepas que ha llegado el paquete.
お元気ですか。
希望你一切都好。
请多保重。
Thanks!
I will.
Thanks in advance for your patience.
I would never have managed without your help, thank you.
Please find the signed lease attached.
Please note that the office is closed on Monday.
Please let me know if you have any questions.
If you need anything else, just give me a call.
Feel free to share it with the team.
Please don't hesitate to contact us.
How are you? It was lovely to see everyone.
Can you believe it has been ten years?
She asked me "can you come on Friday?" and I agreed.
The notes are at https://example.org/notes?id=4
You don't need to do anything.
I'll let you know.
Thank you for your quick answer.
If that time is not convenient, please let me know.
Bei Fragen melden Sie sich bitte jederzeit.
Bitte entschuldigen Sie die späte Antwort.
Anbei wie besprochen das Protokoll.
Wie geht es dir? Bei uns ist alles gut.
Für Rückfragen stehe ich gerne zur Verfügung.
Veuillez trouver ci-joint le compte rendu.
Merci de votre retour rapide.
Merci de m'avoir prévenu.
N'hésitez pas à me contacter si besoin.
Je vous prie d'agréer mes salutations distinguées.
Le rendez-vous est confirmé.
Cualquier duda, avísame.
¿Qué tal? Por aquí todo bien.
No dude en llamarnos.
Gracias por tu ayuda con la mudanza.
今後ともよろしくお願いいたします。
議事録を添付しますので、ご査収ください。
ご不明な点がございましたら、ご連絡ください。
ご対応いただきありがとうございました。
どうぞご自愛ください。
会议纪要见附件，请查收。
如有问题，请随时联系我。
我下周请假三天。
谢谢你帮我改稿子。
Resto a disposizione per qualsiasi chiarimento.
Qualquer dúvida, me avise.
Mocht je nog vragen hebben, laat het me weten.
"""
PROMISES = """
I'll tidy up the figures tonight.
Sure, will get it over to you.
Leave it with me.
Not yet, but you'll have it by Friday.
Ich kümmere mich darum.
Die Zahlen bekommst du morgen.
Je m'en occupe cet après-midi.
Je vais relancer le fournisseur.
Mañana te paso el borrador.
Lo revisaré esta tarde.
確認のうえ、改めてご連絡いたします。
我周五之前把报告整理好。
Te lo mando domani.
Vou verificar com o banco.
Ik stuur het morgen op.
"""
NO_PROMISES = """
I'll be in Lisbon next week.
I will need the keys.
If you like, I'll book a table.
I won't send it.
Shall I send it?
I'll see you there.
Anbei schicke ich dir den Vertrag.
Je vous envoie ci-joint le devis.
Je vais bien.
Te mando un abrazo.
資料をお送りします。
我已经发给你了。
"""
DEADLINES = """
- How did the interview go on Friday?
- Why was the server down on Saturday?
- Hast du am Freitag mit Jan gesprochen?
- As-tu vu Paul vendredi ?
- ¿Hablaste con Ana el viernes?
06-12 Did you want to meet on Friday?
06-12 Did you book the room for Friday?
06-12 I was wondering if you are free on Friday.
06-12 Hast du am Freitag Zeit?
06-11 I'm travelling today, could you call tomorrow?
06-12 Can you send the plan? By Friday.
06-11 I need the numbers. Tomorrow morning at the latest please.
06-12 Kannst du mir den Plan schicken? Bis Freitag bitte.
06-12 Peux-tu m'envoyer le plan ? Avant vendredi.
06-12 ¿Me mandas el plan? Para el viernes.
- Kannst du mir den Plan schicken? Bis Freitag!
- Can you send the plan? By the way, I am away on Friday.
06-10 Please sign it today.
06-11 Can you send it by 10 a.m. tomorrow?
06-12 Please reply by Friday.
06-11 Please send it by COB tomorrow.
06-15 Please send it by EOD Monday.
06-12 Please reply within 48 hours.
06-19 Merci de répondre avant vendredi 19.
06-19 Por favor, responde antes del viernes 19.
06-12 Please reply by the end of the week.
06-17 Please reply by Wednesday.
06-16 Please reply by Tuesday next week.
06-19 Please reply by the end of next week.
06-30 Please pay by the end of the month.
06-24 Please pay within two weeks.
07-03 Please answer by Friday, July 3rd.
07-03 Please answer by the 3rd.
07-03 Please answer by 3 July 2026.
06-15 Please answer by 6/15.
06-15 Please answer by 15/06.
06-12 For the launch on 1 July, please send the text by Friday.
06-15 Could you check the figures? I need them by Monday.
- Could you send the notes from Monday?
- Please pay the invoice of 3 May.
- Can I take 1/2 day off?
- Please check whether section 12.6 may change.
- Please reply by 31 June.
- Could you check the figures? I am away on Monday.
06-22 Bitte bis 22.06. unterschreiben.
06-22 Bitte bis Montag, den 22. Juni antworten.
06-12 Kannst du das bis übermorgen prüfen?
06-11 Guten Morgen, kannst du das bis morgen prüfen?
- Guten Morgen, kannst du das prüfen?
07-01 Merci de répondre avant le 1er juillet.
06-15 Peux-tu relire le texte d'ici lundi ?
06-11 ¿Puedes enviarlo mañana por la mañana?
- ¿Puedes llamarme por la mañana?
06-18 Por favor, confirma antes del 18 de junio.
06-19 来週の金曜日までにご返信ください。
06-25 ６月２５日（木）までにご提出ください。
06-30 今月中にお支払いください。
06-15 请在下周一之前回复。
06-20 请于六月二十日前提交。
06-13 请三天内付款。
06-12 Puoi mandarmi il file entro venerdì?
06-12 Pode me enviar o arquivo até sexta-feira?
06-12 Kun je dit uiterlijk vrijdag sturen?
06-20 Czy możesz wysłać umowę do 2026-06-20?
"""


def test_a_request_needs_no_question_mark():
    assert [each for each in lines(REQUESTS) if not asks(each)] == []


def test_courtesies_ask_nothing():
    assert [each for each in lines(NO_REQUESTS) if asks(each)] == []


def test_promises():
    assert [each for each in lines(PROMISES) if not gist(each)["promises"]] == []
    assert [each for each in lines(NO_PROMISES) if gist(each)["promises"]] == []


DENIALS = """
I never got it.
We have not yet received the form.
I haven't found it yet.
It has not been taken care of.
Nothing attached.
Ich habe noch nichts erhalten.
Das Paket ist nicht angekommen.
Ich habe es leider nicht gefunden.
Das ist noch nicht erledigt.
Todavía no lo he recibido.
No lo he encontrado.
Non ho ancora ricevuto il file.
Ik heb het nog niet ontvangen.
まだ受領しておりません。
我还没收到。
"""


def test_what_is_denied_settles_nothing():
    def settles(text):
        return any(gist(text)[key] for key in ("thanks", "has_received", "delivers", "withdraws"))

    assert [each for each in lines(DENIALS) if settles(each)] == []
    affirmed = ("No problem, got it.", "Don't worry I found it.", "Ignore me.", "不用了。")
    assert [each for each in affirmed if not settles(each)] == []


def test_deadlines_count_from_the_mails_own_day():
    wrong = []
    for day, _, text in (each.partition(" ") for each in lines(DEADLINES)):
        dues = {each["due"] for each in gist(text)["requests"]}
        if dues != {"" if day == "-" else f"2026-{day}"}:
            wrong.append((text, dues))
    assert wrong == []
    december = WEDNESDAY.replace(month=12, day=30)
    assert gist("Please pay by 5 January.", sent=december)["requests"][0]["due"] == "2027-01-05"


@pytest.mark.parametrize(
    "ending",
    [
        "-- \nGrace\nNeed a quote? Please call us.",
        "Kind regards,\nGrace Okafor\nHave you tried our app?",
        "Grace Okafor | Sales\n+44 20 7946 0000\nSeen our new range?",
        "This message is confidential. If it is not for you, please delete it.",
        "On 3 May 2026 at 10:00, Ada <ada@example.org> wrote:\n> Could you send the plan?",
        "-----Original Message-----\nFrom: Ada\nTo: Grace\nSubject: Plan\n\nPlease send it.",
    ],
)
def test_only_the_senders_own_words_count(ending):
    assert asks(f"Hi Ada,\n\nThe plan is ready.\n\n{ending}") == []
    assert asks(f"Hi Ada,\n\nPlease sign the plan.\n\n{ending}") == ["Please sign the plan."]


def test_a_request_is_found_wherever_it_stands():
    assert asks("Thanks!\nCould you also send the map?") == ["Could you also send the map?"]
    assert asks("All done.\n\nBest,\nGrace\n\nPS: Please lock up.") == ["PS: Please lock up."]
    assert asks("That was Bo and I. Can you come?") == ["Can you come?"]
    wrapped = "When the surveyor has been round to the house, could you\nforward her report?"
    assert asks(wrapped) == [wrapped.replace("\n", " ")]
    assert asks("I need the plan. By Friday, please.") == ["I need the plan."]
    assert asks("", subject="Lunch on Friday?") == ["Lunch on Friday?"]
    assert asks("Yes.", subject="Re: Lunch on Friday?") == []


def test_a_pitch_is_told_from_an_enquiry():
    pitches = (
        "Still doing payroll by hand? Acme automates it in minutes. Can I show you?",
        "Suchen Sie Fachkräfte? Wir vermitteln Personal. Wann darf ich Sie anrufen?",
        "弊社は営業支援ツールを提供しております。一度お時間をいただけないでしょうか。",
    )
    enquiries = (
        "Do you have 15 minutes for a quick call about the lease?",
        "Our customers have reported a fault in your pumps. Can you call me?",
        "Pourriez-vous m'envoyer un devis gratuit pour une cuisine sur mesure ?",
    )

    assert [each for each in pitches if gist(each)["sales"] < 2] == []
    assert [each for each in enquiries if gist(each)["sales"] > 1] == []


def test_a_letters_parts():
    letter = read_letter(
        "Liebe Ada,\n\nder Plan ist fertig.\n\nViele Grüße\nGrete\nTel. 030 123456"
    )

    assert (letter.language, letter.greeting) == ("de", "Liebe Ada,")
    assert (letter.body, letter.sign_off) == ("der Plan ist fertig.", "Viele Grüße\nGrete")
    assert "030 123456" in letter.signature


@pytest.mark.parametrize(
    "text",
    [
        "Ninahitaji ripoti ya mwezi huu kabla ya mkutano wetu.",
        "Potrzebuję twojego podpisu na umowie do piątku.",
        "ฉันต้องการลายเซ็นของคุณในสัญญาภายในวันศุกร์",
    ],
)
def test_a_language_without_cues_goes_by_structure(text):
    assert asks(text, subject="Ripoti") == [text]
    assert asks(text, subject="Re: Ripoti") == []
    assert asks("Asante sana kwa msaada wako jana.", subject="Ripoti") == []


@pytest.mark.parametrize("code", codes())
def test_cues_compile_and_have_no_open_repeat(code):
    """With sentences of bounded length, that bounds the work on any text."""
    cues = language(code)
    assert cues.data.keys() - set(Cue) <= {
        *("common", "abbreviations", "ordinals", "spaced", "variants"),
        *("words", "dates", "sure"),
    }
    for cue in Cue:
        pattern = cues.pattern(cue)
        assert not pattern.search("")
        assert not re.search(r"(?<![\\}?])[*+]|,\}", pattern.pattern)


@pytest.mark.parametrize(
    "piece",
    ["please ", "a", "?", ". ", "\n", '"a ', "(", "1/", "请", "A\n", "@", "by ", "www.", "٣"],
)
def test_any_text_gives_a_small_record(piece):
    found = gist(piece * 100_000, subject=piece * 10_000)

    assert json.loads(json.dumps(found)) == found
    assert len(json.dumps(found, ensure_ascii=False)) < 4000
