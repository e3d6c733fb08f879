"""What must be true after recalls and reissues. It goes by the model's own log of acts and sendings."""

from collections import Counter
from datetime import timedelta

from dev.simulation.lists import RENAMED, list_readers, sources_of, steady_inputs
from dev.simulation.receipts import is_reissued_between, list_notices

RECALL_STOPS_A_SENDING = timedelta(seconds=10)


def faults(world):
    return [*_sent_while_recalled(world), *_untold(world), *_corrected_twice(world), *_false_words(world)]


def _acts_on(world, sending):
    """Those about a sending's report, inputs or sources, in a catalog that had the report then."""
    codes = {sending.code, *steady_inputs(world, sending.code)}
    inherited = [
        source
        for row in world.file.reports
        if row.code in codes - {sending.code}
        for source in sources_of(row)
    ]
    sources = {source.removesuffix(RENAMED) for source in [*sending.sources, *inherited]}
    return [
        act
        for act in world.acts
        if act.day == sending.day and act.verb in ("recall", "reissue", "cancel")
        if sending.code in act.codes
        if act.report in codes or act.source in sources
    ]


def _next(world, act, *verbs):
    """The first later act of these kinds on the same source or report."""
    same = (
        one for one in world.acts if (one.source, one.report, one.day) == (act.source, act.report, act.day)
    )
    return next((one for one in same if one.at >= act.at and one.verb in verbs), None)


def _recalls_of(world, sending):
    """Those that no reissue had ended by the time that it began."""
    for act in _acts_on(world, sending):
        reissue = _next(world, act, "reissue")
        if act.verb == "recall" and (not reissue or reissue.at > sending.began):
            yield act


def _sent_while_recalled(world):
    for one in [*world.sendings, *world.corrections]:
        if any(recall.at < one.began for recall in _recalls_of(world, one)):
            yield f"{one.code} went while it was recalled"
    for mail in world.report_mails:
        for recall in _recalls_of(world, mail.sending):
            failures = (at for at in world.store_failed_at if at <= mail.at)
            if mail.at > max([recall.at, *failures]) + RECALL_STOPS_A_SENDING:
                yield f"{mail.to} was mailed {mail.sending.key} at {mail.at}, while it was recalled"


def _words(world, reader, sending):
    """What a reader has heard of a report's wrong data since a sending."""
    about = sending.key if sending.is_ours else sending.code  # A corrected mail ends only its own delivery.
    notices = [
        (mail.at, kind)
        for mail in list_notices(world)
        if mail.to.address == reader and mail.at >= sending.at
        for day, label, kind in mail.says
        if day == sending.day and label.startswith(f"{about}/") and label.endswith("/correction")
    ]
    replacements = [
        (mail.at, "corrected")
        for mail in world.report_mails
        if (mail.to, mail.sending.day, mail.sending.key) == (reader, sending.day, sending.key)
        if is_reissued_between(world, sending, mail.sending)
    ]
    return [kind for _, kind in sorted([*notices, *replacements], key=lambda word: word[0])]


def _untold(world):
    """Whoever got a recalled revision hears of it, and hears how that ended."""
    for one in [*world.sendings, *world.corrections]:
        recalls = list(_recalls_of(world, one))
        unrecorded = {mail.to for mail in world.report_mails if mail.sending is one and mail.in_flight}
        for reader in sorted(set(one.reached) - unrecorded) if recalls else ():
            words = _words(world, reader, one)
            if not words:
                yield f"{reader} got {one.code} of {one.day}, and never heard that it was recalled"
            elif _has_left_row(world, reader, one):  # For them, "withdrawn" may be the last word.
                continue
            elif words[-1] == "withdrawn" and all(_next(world, act, "reissue", "cancel") for act in recalls):
                yield f"{reader} had no ending for the recall of {one.code} of {one.day}"


def _has_left_row(world, reader, sending):
    later = [reading for reading in world.readings if reading.lasting and reading.since > sending.began]
    rows = [row for reading in [*later, world.file] for row in reading.reports if row.code == sending.code]
    return any(reader not in list_readers(row) for row in rows)


def _corrected_twice(world):
    """No revision goes twice: each reissue sends a delivery once."""
    counts = Counter()
    for one in (one for one in world.corrections if not one.cleared):
        if one.is_ours and any(is_reissued_between(world, first, one) for first in world.sendings):
            continue  # It may take several tries, and ``receipts`` checks that they mail nobody twice.
        reissues = [act.at for act in world.acts if (act.verb, act.day) == ("reissue", one.day)]
        counts[one.code, one.due, max((at for at in reissues if at <= one.began), default=None)] += 1
    for (code, due, reissued_at), count in counts.items():
        if count > 1 or not reissued_at:
            yield f"{code}, due at {due}, was corrected {count} times for the reissue of {reissued_at}"


def _false_words(world):
    for mail in world.mails:
        for day, label, kind in (said for said in mail.says if said[1].endswith("/correction")):
            code, reader = label.split("/")[0], mail.to.address
            every = [*world.sendings, *world.corrections]
            went = [one for one in every if (one.code, one.day) == (code, day) and one.at <= mail.at]
            if not any(reader in (one.reached if one.is_ours else one.readers) for one in went):
                yield f"{reader} heard {kind} of {code}, and was never sent it"
            if kind == "corrected" and len(went) < 2:
                yield f"{reader} heard that {code} was corrected before it was"
