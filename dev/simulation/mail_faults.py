"""Random faults while our own operator mails a report: kills, refusals, and an admin who steps in."""

from dataclasses import replace
from functools import partial

from airflow_delayjobs.messaging.transport.addresses import Person

ADDRESSES = [f"{name}@example.com" for name in ("ann", "bob", "cy", "di", "ed")]
LONG_LIST = [f"reader{number}@example.com" for number in range(23)]
"""Their receipts need a second page."""
BURST_VALUES = ("East", "West")
MAX_FAULTS = 8


def with_mail_readers(chance, report):
    """Turn most reports into mails for several readers, and a third of those into bursts."""
    if report.delivery != "email" and chance.random() < 0.5:
        return report
    readers = LONG_LIST if chance.random() < 0.02 else chance.sample(ADDRESSES, chance.randint(1, 4))
    if chance.random() < 2 / 3:
        chats = [reader for reader in report.recipients if reader.startswith("#")]
        return replace(report, delivery="email", recipients=[*readers, *chats])
    by_value = {}
    for reader in readers:
        by_value.setdefault(chance.choice(BURST_VALUES), []).append(reader)
    return replace(report, delivery="email", burst="region", recipients=by_value)


def add_mail_faults(world, chance):
    """Let a fault strike some tries, at any of their steps. That includes corrections and resumed tries."""
    fault_steps, count = {}, 0
    world.admins.append(Person("admin@example.com"))

    def before_step(mailer, step):
        nonlocal count
        if not mailer.steps:
            is_struck = chance.random() < (0.6 if mailer.sending.is_correction else 0.35)
            fault_steps[mailer] = chance.randrange(2 * len(mailer.sending.readers) + 7) if is_struck else None
        if mailer.steps == fault_steps[mailer] and count < MAX_FAULTS * (1 + mailer.sending.is_correction):
            count += 1
            chance.choice(FAULTS)(world, chance, mailer)

    world.before_step.append(before_step)


def kill(world, chance, mailer):
    mailer.kill()


def kill_for_good(world, chance, mailer):
    mailer.kill(is_final=True)


def kill_and_recall(world, chance, mailer):
    """The recall comes before or while the sending is resumed."""
    target = {"report": mailer.sending.code, "day": mailer.sending.day}
    seconds = chance.uniform(0, 40)
    world.after(seconds, partial(world.admin.recall, **target))
    then = chance.choice([world.admin.reissue, world.admin.reissue, world.admin.cancel])
    world.after(seconds + chance.choice([5, 100, 1800]), partial(then, **target))
    mailer.kill(is_final=chance.random() < 0.5)


def bounce(world, chance, mailer):
    """An address is dead. Sometimes it is fixed, and sometimes an admin retries."""
    address, seconds = chance.choice(mailer.sending.readers), chance.choice([30, 3600])
    world.note(f"{address} is dead")
    world.refused.add(address)
    if chance.random() < 0.7:
        world.after(seconds, partial(world.refused.discard, address))
    if chance.random() < 0.6:
        world.after(
            seconds + 60, partial(world.admin.retry, report=mailer.sending.code, day=mailer.sending.day)
        )


def busy_mailbox(world, chance, mailer):
    address, seconds = chance.choice(mailer.sending.readers), chance.choice([20, 600, 5000])
    world.note(f"{address} is busy for {seconds} s")
    world.busy.add(address)
    world.after(seconds, partial(world.busy.discard, address))


def throttle_sender(world, chance, mailer):
    seconds = chance.choice([20, 1200, 5000])
    world.note(f"the sender is throttled for {seconds} s")
    world.sender_is_throttled = True
    world.after(seconds, partial(setattr, world, "sender_is_throttled", False))


def deny_sender(world, chance, mailer):
    world.sender_denials += 1


def store_hiccup(world, chance, mailer):
    world.note("the book is unreachable")
    world.store_failures = chance.randint(1, 3)


FAULTS = [
    *(kill, kill, kill, kill_for_good, kill_for_good, kill_and_recall),
    *(bounce, bounce, busy_mailbox, throttle_sender, deny_sender, store_hiccup),
]
