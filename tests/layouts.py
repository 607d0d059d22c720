"""Made-up videos and annotations in the layouts that benchmarks are published in."""

import json
from fractions import Fraction

from films import counting, film


def put(path, content=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is not None:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def hcstvg(root, version):
    """Frames 3 to 6 have a box. The pixels are twice as wide as high, so 64 are shown as 128."""
    facts = {"st_frame": 4, "img_num": 21, "bbox": [[n, 8, 20, 30] for n in range(4)]}
    sentence = "The man in red turns to the man in blue."
    if version == 1:
        names, facts = ("train.json", "test.json"), facts | {"caption": sentence, "width": 64, "height": 48}
    else:
        names = "anno_v2/train_v2.json", "anno_v2/val_v2.json"
        facts |= {"English": sentence, "img_size": [48, 64, 3]}
    clips = ["1_a_c", "2_a_c", "3_h"], ["4_c"]
    for name, ids in zip(names, clips, strict=True):
        put(root / name, {f"{id}.mp4": facts for id in ids})
        for id in ids:
            pictures = counting(60)[10 * int(id[0]) :][:20]
            film(put(root / f"video/{id[0]}/{id}.mkv"), pictures, aspect=Fraction(2))
    return root


def vidstg(root):
    """Frames 4 to 15 of each video are a clip, and the span is frames 6 to 11. The rate varies."""
    for number, split in enumerate(("train", "val", "test")):
        entry = {
            "vid": f"7{number}",
            "fps": 10,
            "used_segment": {"begin_fid": 4, "end_fid": 15},
            "temporal_gt": {"begin_fid": 6, "end_fid": 12},
            "captions": [{"description": "there is a child above a toy.", "target_id": 0}],
            "questions": [{"description": "what is beneath the child?", "target_id": 3}],
        }
        put(root / f"annotations/{split}_annotations.json", [entry])
        boxes = [
            [
                {"tid": tid, "bbox": {"xmin": n, "ymin": 6 * tid, "xmax": 40, "ymax": 24 + 6 * tid}}
                for tid in (3, 0)
            ]
            for n in range(20)
        ]
        facts = {"video_path": f"0001/7{number}.mp4", "width": 64, "height": 48, "trajectories": boxes}
        put(root / f"vidor/training/0001/7{number}.json", facts)
        times = [n / 10 + 0.06 * (n % 2) for n in range(20)]
        film(put(root / f"vidor/video/0001/7{number}.mp4"), counting(60)[20 * number :][:20], times)
    return root


def flickr(root):
    def box(x):
        return f"<bndbox><xmin>{x}</xmin><ymin>1</ymin><xmax>{x + 9}</xmax><ymax>48</ymax></bndbox>"

    for number, split in enumerate(("train", "val", "test"), 1):
        put(root / f"{split}.txt", f"{number}\n")
        counting(4)[number].save(put(root / f"flickr30k-images/{number}.jpg"))
        put(
            root / f"Sentences/{number}.txt",
            "[/EN#1/people A man] waves to [/EN#2/people/other a man] at [/EN#3/scene the beach] .\n"
            "[/EN#4/people Two men] spend [/EN#0/notvisual time] .\n",
        )
        put(
            root / f"Annotations/{number}.xml",
            "<annotation><size><width>64</width><height>48</height></size>\n"
            f"<object><name>1</name><name>4</name>{box(1)}</object>\n"
            f"<object><name>2</name><name>4</name>{box(31)}</object>\n"
            "<object><name>3</name><scene>1</scene><nobndbox>0</nobndbox></object></annotation>",
        )
    return root
