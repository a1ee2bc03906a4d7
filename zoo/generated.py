"""Generated data with a planted signal, to try the models on."""

import numpy as np
import pandas as pd

__all__ = ["click_log", "one_item_matters", "search_log", "view_log"]


def click_log(samples: int, seed: int = 0) -> pd.DataFrame:
    """Impressions whose `chance` of a `click` is known.

    It depends on the user, the ad, how the two match, the price and the site.

    Args:
        samples: How many rows.
        seed: Of the random draws.

    Example:
        log = zoo.generated.click_log(10_000).drop(columns="chance")
    """
    random = np.random.RandomState(seed)
    num_users, num_ads = max(samples // 100, 10), max(samples // 600, 10)
    sites = np.array(["news", "games", "video", "shop", "mail", None])

    def skewed(size: int) -> np.ndarray:
        return (size * random.random_sample(samples) ** 2).astype(int)

    user, ad, site = skewed(num_users), skewed(num_ads), random.randint(len(sites), size=samples)
    user_traits, ad_traits = random.normal(size=(num_users, 3)), random.normal(size=(num_ads, 3))
    price = np.round(random.lognormal(3, 1, samples), 2)
    logit = (
        -1.5
        + 0.6 * user_traits[user, 0]
        + 0.8 * ad_traits[ad, 0]
        + 0.6 * np.sum(user_traits[user, 1:] * ad_traits[ad, 1:], axis=1)
        + np.linspace(-0.5, 0.5, len(sites))[site]
        - 0.5 * (np.log(price) - 3)
    )
    chance = 1 / (1 + np.exp(-logit))
    return pd.DataFrame(
        {
            "click": (random.random_sample(samples) < chance).astype(int),
            "user_id": random.randint(2**62, size=num_users, dtype=np.int64)[user],
            "ad": [f"ad-{number}" for number in ad],
            "site": sites[site],
            "price": np.where(random.random_sample(samples) < 0.05, np.nan, price),
            "chance": chance,
        }
    )


def one_item_matters(samples: int, seed: int = 0, per_user: int = 1) -> pd.DataFrame:
    """Histories of 20 items, each of another topic. Half of all items are good.

    The `label` mostly says whether the `decisive` item is good: the one of the candidate's topic.

    Args:
        samples: How many rows.
        seed: Of the random draws.
        per_user: How many samples in a row have the same history.

    Example:
        log = zoo.generated.one_item_matters(10_000).drop(columns="decisive")
    """
    random, topics, length, per_topic = np.random.RandomState(seed), 25, 20, 8
    user, users = np.arange(samples) // per_user, -(-samples // per_user)
    seen_topics = np.argsort(random.random_sample((users, topics)), axis=1)[user, :length]
    seen = seen_topics * per_topic + random.randint(per_topic, size=(users, length))[user]
    decisive = seen[np.arange(samples), random.randint(length, size=samples)]
    topic = decisive // per_topic
    return pd.DataFrame(
        {
            "label": (random.random_sample(samples) < 0.1 + 0.8 * (decisive % 2)).astype(int),
            "item": topic * per_topic + random.randint(per_topic, size=samples),
            "topic": topic,
            "items": list(seen),
            "topics": list(seen_topics),
            "decisive": decisive,
        }
    )


def search_log(samples: int, seed: int = 0) -> pd.DataFrame:
    """Searches, as `user` and `query`. Nine in ten are on the user's `interest`.

    Args:
        samples: How many rows.
        seed: Of the random draws.

    Example:
        zoo.generated.search_log(10_000)[["user", "query"]].to_csv("edges.csv", index=False)
    """
    random = np.random.RandomState(seed)
    things = {
        "tea": ["green tea", "oolong", "teapot", "matcha"],
        "cycling": ["road bike", "helmet", "bike pump", "saddle"],
        "gardening": ["compost", "tomato seeds", "spade", "hose"],
        "music": ["guitar", "piano", "metronome", "violin"],
        "camping": ["tent", "sleeping bag", "stove", "lantern"],
    }
    forms = ["{}", "best {}", "cheap {}", "{} review", "{} near me", "{} gift"]
    queries = np.array([[f.format(one) for f in forms for one in some] for some in things.values()])
    user = random.randint(max(samples // 20, 1), size=samples)
    interest = user % len(things)
    strays = random.random_sample(samples) < 0.1
    topic = np.where(strays, random.randint(len(things), size=samples), interest)
    asked = queries[topic, (queries.shape[1] * random.random_sample(samples) ** 2).astype(int)]
    return pd.DataFrame({"user": user, "query": asked, "interest": np.array([*things])[interest]})


def view_log(users: int, seed: int = 0, items: int = 400) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Views, as `user`, `item` and `time`; and the items, with a `genre` and a `price`.

    A user keeps mostly to one of eight genres, and often goes on to its next item.

    Args:
        users: How many. Each has 4 to 15 views, and none twice.
        seed: Of the random draws.
        items: How many.

    Example:
        views, items = zoo.generated.view_log(2000)
    """
    random, lengths = np.random.RandomState(seed), np.arange(users) % 12 + 4
    genres = np.array(["drama", "comedy", "horror", "crime", "music", "nature", "sport", "war"])
    draws = random.random_sample([users, lengths.max()])
    strides = np.where(draws < 0.6, 1, random.randint(items, size=draws.shape)) * len(genres)
    strides += (draws > 0.95) * random.randint(len(genres), size=draws.shape)
    viewed = (random.randint(items, size=[users, 1]) + strides.cumsum(axis=1)) % items
    user, time = np.nonzero(np.arange(draws.shape[1]) < lengths[:, None])
    names = np.array([f"film-{number}" for number in range(items)], object)
    views = pd.DataFrame({"user": user, "item": names[viewed[user, time]], "time": time})
    numbers = np.arange(items)
    table = {"item": names, "genre": genres[numbers % len(genres)], "price": 0.99 + numbers % 13}
    return views.drop_duplicates(["user", "item"], ignore_index=True), pd.DataFrame(table)
