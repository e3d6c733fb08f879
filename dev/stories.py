"""Tell many slow stories at once on one Airflow, each as a test of its own."""

import re
from concurrent.futures import ThreadPoolExecutor

from dev.support import TIMEOUT, wait_for


def tell_together(request, stories, *arguments):
    """Start those of ``stories`` that pytest selected as the parameter ``story``; return their futures."""
    selected = {
        item.callspec.params.get("story") for item in request.session.items if hasattr(item, "callspec")
    }
    pool = ThreadPoolExecutor(len(stories))
    request.addfinalizer(pool.shutdown)
    return {story: pool.submit(story, *arguments) for story in stories if story in selected}


def kinds(mailbox, address):
    """The kinds of notice that an address has had, in order."""
    return [
        re.search("delayed|not coming|incomplete|ready", subject)[0] for subject in mailbox.subjects(address)
    ]


def wait_for_kinds(mailbox, address, *expected, timeout=TIMEOUT):
    wait_for(
        lambda: len(kinds(mailbox, address)) >= len(expected),
        lambda: f"{expected} to {address}, who has {kinds(mailbox, address)}",
        timeout,
    )
    assert kinds(mailbox, address) == list(expected)
