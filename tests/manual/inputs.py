"""The generated files that the manual's commands name."""

import numpy as np
import pandas as pd

from tests.support import write_csv
from zoo.generated import search_log, view_log


def _impressions(samples, seed):
    random, user = np.random.RandomState(seed), np.arange(samples) // 8
    item, price = random.randint(20, size=samples), random.lognormal(2, 1, samples).round(2)
    click = random.random_sample(samples) < np.where(item % 2, 0.15, 0.7)
    return pd.DataFrame(
        {
            "click": 1 * click,
            "user_id": user,
            "seen": [list(range(one % 17, one % 17 + 1 + one % 3)) for one in user],
            "item": [f"i{one}" for one in item],
            "price": price,
            "site": random.choice(["news", "games", "shop"], samples),
        }
    )


def write_inputs(folder):
    clicks, test = _impressions(4000, 0), _impressions(800, 1)
    rows = np.arange(len(test))
    test = test.assign(weather=np.where(rows % 3, "sun", "rain"))
    asked = test.assign(country=np.where(rows % 2, "fr", "cn"), request_id=rows)
    searches = search_log(3000)[["user", "query"]]
    frames = {
        **dict.fromkeys(["clicks.csv", "monday.csv", "logs/day-1.csv", "incoming/1.csv"], clicks),
        **dict.fromkeys(["test.csv", "new.csv", "requests.csv"], asked),
        "tuesday.csv": test,
        "users.csv": pd.DataFrame({"user_id": range(500), "city": ["lyon", "wuhan"] * 250}),
        "orders.csv": clicks.assign(buy=clicks["click"] * (clicks["price"] < 6)),
        "reviews.csv": clicks.assign(stars=1 + clicks["click"] * 2 + (clicks["price"] > 8)).drop(
            columns="click"
        ),
        "judged.csv": clicks.rename(columns={"click": "grade", "user_id": "query"}),
        **dict(zip(["views.csv", "films.csv"], view_log(500), strict=True)),
        "searches.csv": searches,
        "wrote.tsv": pd.DataFrame({"paper": rows % 90, "author": rows % 41}),
        "appeared.csv": pd.DataFrame({"paper": rows[:90], "venue": rows[:90] % 4}),
    }
    for name, frame in frames.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_csv(frame, folder / name, sep="\t" if name.endswith(".tsv") else ",")
    for name, frame in (("clicks.vw", clicks), ("test.vw", test)):
        lines = (f"{2 * r.click - 1} |user {r.user_id} |ad {r.item}\n" for r in frame.itertuples())
        (folder / name).write_text("".join(lines))
