"""A grounding result in COCO's detection format: an image per sampled frame, a category per role."""

from typing import Any


def to_coco(result: dict[str, Any]) -> dict[str, Any]:
    roles = [(n, query, role) for n, query in enumerate(result["queries"]) for role in query["roles"]]
    names = sorted({role["role"] for *_, role in roles if role["groundable"]})
    size = {"width": result["width"], "height": result["height"]}
    annotations: list[dict[str, Any]] = []
    for number, query, role in roles:
        for found in role["boxes"]:
            x1, y1, x2, y2 = found["box"]
            width, height = round(x2 - x1, 1), round(y2 - y1, 1)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": found["frame"] + 1,
                    "category_id": names.index(role["role"]) + 1,
                    "bbox": [x1, y1, width, height],
                    "area": round(width * height, 1),
                    "iscrowd": 0,
                    "score": found["score"],
                    "attributes": {"query": number, "verb": query["verb"], "phrase": role["text"]},
                }
            )
    return {
        "info": {"description": f"vog ground ({result['method']})", "video": result["video"]},
        "licenses": [],
        "images": [
            {"id": frame["frame"] + 1, "file_name": f"frame_{frame['frame']:06d}.jpg", **size, **frame}
            for frame in result["frames"]
        ],
        "categories": [{"id": id, "name": name} for id, name in enumerate(names, 1)],
        "annotations": annotations,
    }
