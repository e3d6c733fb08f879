"""What must be true of the reports that our own operator mails. It goes by the mail server's log.

One difference is excused: a mail is ``in_flight`` if its worker was killed between the server's acceptance
and the next write. It has no receipt, so its reader counts as missed, and may get the report again.
"""

from collections import Counter, defaultdict
from itertools import combinations, pairwise

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.revisions import Evidence
from airflow_delayjobs.messaging.transport.addresses import is_mail
from dev.simulation.lists import sources_of


def faults(world):
    by_delivery = defaultdict(list)
    for sending in world.tries:
        by_delivery[sending.day, sending.key].append(sending)
    found = list(_check_bursts(world))
    for (day, key), tries in by_delivery.items():
        mails = _select(world.report_mails, day, key)
        found += _compare_with_book(world, day, key, mails)
        found += _find_duplicates(world, mails)
        found += _find_unmarked_corrections(world, mails)
        found += _find_forgotten_readers(world, tries, mails)
        found += _find_false_notices(world, day, key, mails)
    return found


def list_notices(world):
    """Return the notices in order, including those that a dead address bounced: the desk can do no more."""
    return sorted([*world.mails, *world.bounced], key=lambda mail: mail.at) if world.bounced else world.mails


def is_reissued_between(world, earlier, later):
    reissues = (act for act in world.acts if (act.verb, act.day) == ("reissue", later.day))
    between = [act for act in reissues if earlier.began <= act.at <= later.began]
    lineage = _find_lineage(world, later.code) if between else set()
    return any((act.report or act.source) in lineage for act in between)


def _find_lineage(world, code):
    """Return a report's code, and the codes and sources that it was made from in any version of the list."""
    rows = [row for reading in world.readings for row in reading.reports if row.code == code]
    needs = {one for row in rows for one in ([row.needs] if isinstance(row.needs, str) else row.needs or ())}
    sources = {source for row in rows for source in sources_of(row)}
    return {code, *sources}.union(*(_find_lineage(world, one) for one in needs if one))


def _is_same_sending(world, earlier, later):
    """Check whether two tries have one delivery, and nobody asked for it again between them."""
    if (earlier.day, earlier.key) != (later.day, later.key) or is_reissued_between(world, earlier, later):
        return False
    is_same_request = earlier.run is later.run and earlier.clear == later.clear
    return is_same_request or not later.asked


def _select(mails, day, key):
    return [mail for mail in mails if (mail.sending.day, mail.sending.key) == (day, key)]


def _check_bursts(world):
    for mail in world.report_mails:
        rows = [row for reading in world.readings for row in reading.reports if row.code == mail.sending.code]
        if not any(mail.values == _list_values(row, mail.to) for row in rows):
            yield f"{mail.to} got the part {mail.values} of {mail.sending.key}, which is not theirs"


def _list_values(row, reader):
    by_value = row.recipients if isinstance(row.recipients, dict) else {}
    return [value for value, readers in by_value.items() if reader in readers]


def _compare_with_book(world, day, key, mails):
    """Compare both ways. After a transfer, two books have the same receipts."""
    accepted, refused = Counter(), set()
    for store in world.stores.values():
        receipts = Book(store).all_receipts(day, key)
        refused |= {(one.to, one.reason) for one in receipts if one.evidence is Evidence.REFUSED}
        accepted |= Counter(
            (one.to, one.at, one.part, one.sha256, one.evidence)
            for one in receipts
            if one.evidence is not Evidence.REFUSED
        )
    recorded = Counter(
        (mail.to, mail.at, ", ".join(mail.values), mail.sha256, Evidence.ACCEPTED)
        for mail in mails
        if not mail.in_flight
    )
    for to, at, *_ in accepted - recorded:
        yield f"the book has a receipt of {key} for {to} at {at}, and the server has no such mail"
    for to, at, *_ in recorded - accepted:
        yield f"{to} was mailed {key} at {at}, and the book has no receipt"

    bounces = [
        one for one in _select(world.refusals, day, key) if one.error.personal and not one.error.temporary
    ]
    for bounce in bounces:
        if not bounce.sending.was_killed and (bounce.to, str(bounce.error)) not in refused:
            yield f"{bounce.to} bounced {key}, and the book has no refusal"
    for to, reason in refused:
        if reason == "No such mailbox." and to not in {bounce.to for bounce in bounces}:
            yield f"the book says that {to} bounced {key}, which is false"


def _find_duplicates(world, mails):
    for earlier, later in combinations(mails, 2):
        is_repeat = earlier.to == later.to and not earlier.in_flight
        # A run that a user asked for is an extra sending, unless it was recorded before the other began.
        is_concurrent = earlier.sending.run is not later.sending.run and _began_at(world, later) < earlier.at
        is_extra = earlier.sending.asked and is_concurrent
        if is_repeat and not is_extra and _is_same_sending(world, earlier.sending, later.sending):
            yield f"{later.to} got a duplicate of {later.sending.key} at {later.at}"


def _began_at(world, mail):
    """Return when a mail's sending began. A try continues one that deferred, or was killed while mailing."""
    sending = mail.sending
    own = [one for one in world.tries if one.run is sending.run and one.key == sending.key]
    began = own[0].began
    for earlier, later in pairwise(one for one in own if one.began <= sending.began):
        is_retry = earlier.was_killed and earlier.reached and earlier.clear == later.clear
        if not (later.is_resumed or is_retry):
            began = later.began
    return began


def _find_unmarked_corrections(world, mails):
    """A reader who was told that their report is withdrawn gets its replacement as "Corrected"."""
    latest = {}
    for mail in mails:
        earlier, sending = latest.get(mail.to), mail.sending
        if earlier and not mail.subject.startswith("Corrected: "):
            words = _list_words(world, mail.to, sending.day, sending.key)
            is_withdrawn = any(kind == "withdrawn" and earlier.at <= at <= mail.at for at, kind in words)
            if is_withdrawn and is_reissued_between(world, earlier.sending, sending):
                yield f"{mail.to} got the replacement of {sending.key} as {mail.subject!r}"
        if not mail.in_flight:
            latest[mail.to] = mail


def _list_words(world, reader, day, key):
    """Return the time and kind of each notice to a reader about a delivery or its correction."""
    return [
        (mail.at, kind)
        for mail in list_notices(world)
        if mail.to.address == reader
        for about_day, label, kind in mail.says
        if about_day == day and f"{label}/".startswith(f"{key}/")
    ]


def ends_as_not_replaced(world, reader, day, key):
    """Check whether a reader's last notice about a delivery says that no replacement is coming."""
    return [kind for _, kind in _list_words(world, reader, day, key)][-1:] == ["not_replaced"]


def _find_forgotten_readers(world, tries, mails):
    """Once the latest data has reached someone, every other reader gets it too, or is notified."""
    if not mails:  # The other checks cover a report that nobody got.
        return
    last = mails[-1].sending
    same_data = [one for one in tries if not is_reissued_between(world, one, last)]
    mailed_at = {mail.to: mail.at for mail in mails}
    mails = [mail for mail in mails if any(mail.sending is one for one in same_data)]
    reached = {mail.to for mail in mails}
    for reader in sorted(set(filter(is_mail, last.readers)) - reached):
        words = [
            kind
            for at, kind in _list_words(world, reader, last.day, last.key)
            if kind != "withdrawn" or at >= mailed_at.get(reader, at)  # A later mail has replaced it.
        ]
        if last.is_correction and words[-1:] != ["withdrawn"]:
            # Readers hear of a failed correction only after a recall. Otherwise the admin must retry it.
            is_notified = words[-1:] == ["not_replaced"] or _is_named_to_admin(world, reader, last.began)
            if all(mail.in_flight for mail in mails):  # The book has no receipt, so the alert is for all.
                recent = (mail for mail in world.inbox("admin") if mail.at >= last.began)
                alerts = (label for mail in recent for label in mail.reports)
                is_notified |= any(one.startswith(f"not_replaced/{last.day}/{last.key}/") for one in alerts)
        else:
            is_notified = words[-1:] in (["not_coming"], ["not_replaced"])
        if not is_notified:
            yield f"{reader} got neither {last.key} of {last.day} nor a notice"
        elif not all(mail.in_flight for mail in mails) and _had_only_kills(world, same_data):
            yield f"{last.key} of {last.day} was not resumed for {reader}"


def _is_named_to_admin(world, reader, since):
    """Check the alerts. One that lists many readers ends with a count of the rest, such as "(+3)"."""
    alerts = [mail.text for mail in world.inbox("admin") if mail.at >= since]
    return any(reader in text or "(+" in text for text in alerts)


def _had_only_kills(world, tries):
    """Check that nothing but a few kills stood in a sending's way."""
    code, day, key = tries[0].code, tries[0].day, tries[0].key
    is_disturbed = (
        len(world.readings) > 1
        or world.desk_was_away
        or _select(world.refusals, day, key)
        or any(act.verb == "cancel" or act.at > tries[0].began for act in world.acts if act.day == day)
        or any(
            line.endswith((f" {code} is broken", "is withdrawn for " + f"{day:%d}")) for line in world.story
        )
    )
    return not is_disturbed and len(tries) <= 3 and tries[-1].was_killed


def _find_false_notices(world, day, key, mails):
    """A chat gets no report, so what it hears must be true of the readers together."""
    for reader in sorted({mail.to.address for mail in list_notices(world)}):
        words = _list_words(world, reader, day, key)
        for (_, earlier), (_, later) in pairwise(words):
            if earlier in ("withdrawn", "not_replaced") and later in ("delayed", "not_coming"):
                yield f"{reader} heard {earlier} of {key}, and then {later}, which is redundant"
        for at, kind in words:
            had = [mail for mail in mails if mail.at <= at and (mail.to == reader or not is_mail(reader))]
            has_valid = any(not mail.in_flight and _is_valid(world, mail, at) for mail in had)
            if kind in ("ready", "incomplete", "withdrawn", "bounced_recall", "corrected") and not had:
                yield f"{reader} heard {kind} of {key}, and had no mail of it"
            elif kind == "corrected" and not is_reissued_between(world, had[0].sending, had[-1].sending):
                yield f"{reader} heard that {key} was corrected, and had only one version"
            elif kind in ("not_coming", "not_replaced") and has_valid:
                yield f"{reader} had {key}, and heard {kind}"


def _is_valid(world, mail, moment):
    """Check that no admin has acted on the run date's data since the mail's try began."""
    acts = (act for act in world.acts if act.verb in ("recall", "reissue", "cancel"))
    return not any(act.day == mail.sending.day and mail.sending.began <= act.at <= moment for act in acts)
