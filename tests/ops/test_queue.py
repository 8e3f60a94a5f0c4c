"""TensorFlow 1's queues. tests/c_api/queue_test.c has those that threads share."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, TenonError
from oracle.scripts import Fails, compare_script, script, unshaped

raw = tf.raw_ops
Queue = tf.queue
ROWS = np.arange(10, dtype=np.float32).reshape(5, 2)
WORDS = ["a", "bc", "", "def", "g"]


@script
def test_first_in_first_out():
    queue = Queue.FIFOQueue(6, [tf.float32, tf.string], [[2], []])
    one, size, is_closed = queue.dequeue(), queue.size(), queue.is_closed()
    up_to_three = queue.dequeue_up_to(3)
    return [
        queue.enqueue_many([ROWS, WORDS]),
        queue.enqueue([[7.0, 8.0], "last"]),
        *[size, one, queue.dequeue_many(0), up_to_three, size, is_closed],
        queue.close(),
        is_closed,
        Fails(queue.enqueue([[7.0, 8.0], "late"]), "is closed"),
        Fails(queue.dequeue_many(3), "closed, and holds 2 of the 3"),
        up_to_three,
        Fails(up_to_three, "closed, and holds 0"),
        Fails(one, "closed, and holds 0"),
        Fails(queue.close(), "closed already"),
        queue.close(cancel_pending_enqueues=True),
    ]


@script
def test_free_shapes_and_shared_names():
    first, second = (Queue.FIFOQueue(-1, tf.int32, shared_name="both") for _ in range(2))
    other = Queue.FIFOQueue(-1, tf.float32, shared_name="both")
    return [
        *[first.enqueue([[1, 2]]), second.enqueue([3]), second.dequeue()],
        Fails(first.dequeue_many(1), "states its shapes"),
        Fails(other.size(), "another type"),
        first.dequeue(),
    ]


@script
def test_a_dequeue_waits_for_an_enqueue_of_its_run():
    queue = Queue.FIFOQueue(2, tf.int32, [[]])
    taken = queue.dequeue()
    return [(taken, queue.enqueue(5)), queue.enqueue(6), *[(taken, queue.enqueue(taken + 1))] * 2]


@script
def test_padding():
    queue = Queue.PaddingFIFOQueue(9, [tf.float32, tf.string], [[None, 2], [None]])
    return [
        *[queue.enqueue([ROWS[:n], tf.constant(WORDS)[n:]]) for n in (1, 3, 0, 2)],
        *[queue.dequeue_many(0), queue.dequeue_many(3), queue.dequeue()],
    ]


@script
def test_priorities():
    queue = Queue.PriorityQueue(20, [tf.int32], [[]])
    priorities = np.int64([3, 1, 3, -2, 1, 3, 0, 3, 1])
    return [
        queue.enqueue_many([priorities, np.arange(9, dtype=np.int32)]),
        queue.dequeue(),
        queue.enqueue([np.int64(2), 9]),
        queue.dequeue_many(9),
    ]


@script
def test_seeded_random_order():
    queue = Queue.RandomShuffleQueue(20, 4, tf.int32, [[]], seed=7)
    return [
        queue.enqueue_many([np.arange(12, dtype=np.int32)]),
        *[queue.dequeue()] * 3,
        queue.dequeue_many(5),
        queue.close(),
        queue.dequeue_up_to(9),
    ]


@pytest.mark.parametrize("kind", ["FIFO", "PaddingFIFO", "Priority", "RandomShuffle"])
def test_queues_by_reference(kind):
    def build():
        # A priority queue does not declare its first component.
        declared = 1 if kind == "Priority" else 2
        reference = getattr(raw, f"{kind}Queue")(
            component_types=[tf.int64] * declared,
            shapes=[[]] * declared,
            **({"seed": 3} if kind == "RandomShuffle" else {}),
        )
        taking = {"handle": reference, "component_types": [tf.int64] * 2}
        columns = list(np.int64([[5, 3, 8, 1], [0, 1, 2, 3]]))
        return [
            raw.QueueEnqueueMany(handle=reference, components=columns),
            raw.QueueEnqueue(handle=reference, components=[np.int64(4)] * 2),
            raw.QueueSize(handle=reference),
            raw.QueueDequeue(**taking),
            raw.QueueDequeueMany(n=2, **taking),
            raw.QueueClose(handle=reference),
            raw.QueueIsClosed(handle=reference),
            # TensorFlow's priority queue refuses to give fewer than it is asked for.
            raw.QueueDequeueUpTo(n=2 if kind == "Priority" else 9, **taking),
        ]

    compare_script(build)


@script
def test_refusals():
    queue = Queue.FIFOQueue(9, [tf.float32, tf.string], [[2], []])
    enqueue = raw.QueueEnqueueV2
    return [
        Fails(queue.enqueue([unshaped(ROWS), "a"]), r"is float32\[2\], not float32\[5,2\]"),
        Fails(enqueue(handle=queue.queue_ref, components=[ROWS[0], 1]), "is string.*not int32"),
        Fails(enqueue(handle=queue.queue_ref, components=[ROWS[0]]), "2 components, not 1"),
        Fails(queue.enqueue_many([unshaped(ROWS), WORDS[:2]]), "first dimensions"),
        Fails(queue.dequeue_many(unshaped(-1)), "cannot dequeue -1"),
        Fails(Queue.RandomShuffleQueue(2, 2, tf.int32).size(), "below the capacity"),
        queue.size(),
    ]


def test_waiting_in_vain_is_an_error_that_loses_nothing():
    with tf.Graph().as_default() as graph:
        queue = Queue.FIFOQueue(1, tf.int32, [[]])
        put, one, two = queue.enqueue(7), queue.dequeue(), queue.dequeue_many(2)
    session = Session(graph)
    session.run(targets=[put])
    with pytest.raises(TenonError, match="full at 1 elements, and nothing empties it"):
        session.run(targets=[put])
    with pytest.raises(TenonError, match=r"1 of the 2 elements .* nothing fills it"):
        session.run([two])
    assert session.run([one]) == [7]


def test_a_queue_cannot_hold_itself():
    with tf.Graph().as_default() as graph:
        handle = raw.FIFOQueueV2(component_types=[tf.resource])
        put = raw.QueueEnqueueV2(handle=handle, components=[handle])
    with pytest.raises(TenonError, match="cannot hold resource handles"):
        Session(graph).run(targets=[put])
