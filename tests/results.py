"""Grounding results that are written by hand, for pictures, pages and exports."""

SENTENCE = "A man in a hat throws a ball."


def track(id, times, boxes):
    """`boxes` are by frame."""
    timed = [
        {"frame": frame, "time": round(float(times[frame]), 6), "box": box} for frame, box in boxes.items()
    ]
    return {"id": id, "boxes": timed}


def thing(sentence, text, tracks, found=True):
    start = sentence.index(text)
    words = {"sentence": sentence, "text": text, "start": start, "end": start + len(text)}
    return words | {"score": 0.9 if found else 0.1, "found": found, "tracks": tracks, "shown": tracks * found}


def query(sentence, spans, **roles):
    """Each role is its text, and then its places in `things`."""
    described = [
        {"role": role, "text": text, "start": sentence.index(text), "end": sentence.index(text) + len(text)}
        | {"things": things, "groundable": bool(things), "found": bool(things), "boxes": []}
        for role, (text, *things) in roles.items()
    ]
    when = [{"start": start, "end": end, "score": 0.8} for start, end in spans]
    facts = {"sentence": sentence, "verb": roles["V"][0], "score": 0.8, "found": bool(spans)}
    return facts | {"roles": described, "spans": when}


def result(video, tracks, things, queries, every=4):
    frames = [
        {"frame": n, "time": round(float(video.times[n]), 6)} for n in range(2, len(video.times), every)
    ]
    facts = {"video": video.url, "width": video.width, "height": video.height, "method": "trained"}
    parts = {"frames": frames, "tracks": tracks, "things": things, "queries": queries}
    return facts | {"start": 0.0, "end": video.duration} | parts


def throwing(video, sentence=SENTENCE):
    """For 20 frames of 160 x 120 at 10 a second. He throws twice. The ball is hidden in frames 6 and 7."""
    tracks = [
        track(7, video.times, {n: [10 + 2 * n, 40, 50 + 2 * n, 110] for n in range(20)}),
        track(0, video.times, {n: [20 + 2 * n, 40, 40 + 2 * n, 52] for n in range(20)}),
        track(3, video.times, {n: [120.5, 60 + n, 150, 90 + n] for n in range(2, 15) if n not in (6, 7)}),
        track(
            4, video.times, {n: [100, 2, 158, 30] for n in range(20)}
        ),  # a second guess, which is not shown
    ]
    things = [thing(sentence, "A man", [7]), thing(sentence, "a hat", [0]), thing(sentence, "a ball", [3])]
    things[0]["tracks"] = [7, 4]
    roles = {"ARG0": ("A man in a hat", 0), "V": ("throws",), "ARG1": ("a ball", 2)}
    return result(video, tracks, things, [query(sentence, [(1.4, 1.8), (0.2, 1.0)], **roles)])
