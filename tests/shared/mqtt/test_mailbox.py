import threading

from shared.mqtt.mailbox import Mailbox


def test_a_full_mailbox_drops_the_oldest_messages_and_no_notice():
    mailbox = Mailbox(35_000)
    mailbox.put("connected")
    for number in range(10):
        mailbox.put(number, 10_000)
    assert list(iter(mailbox.take, None)) == ["connected", 7, 8, 9]


def test_empty_messages_fill_it_too():
    mailbox = Mailbox(10_000)
    for number in range(1000):
        mailbox.put(number, 0)
    assert 0 < len(list(iter(mailbox.take, None))) < 100


def test_a_wake_ends_a_wait_whether_it_comes_before_or_during_it():
    mailbox = Mailbox(1)
    mailbox.wake()
    assert mailbox.take(None) is None
    threading.Timer(0.05, mailbox.wake).start()
    assert mailbox.take(None) is None
