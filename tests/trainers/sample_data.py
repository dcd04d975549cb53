"""A small dataset in the layout of a build, with every config that the offline trainers read."""

import datasets
import yaml

TOPICS = ["a cat", "a dog", "the sea", "the rain", "a long road home", "tea", "one short song", "a red kite"]


def ask(text):
    return [{"role": "user", "content": text}]


def answer(text):
    return [{"role": "assistant", "content": text}]


def sample_rows(topics=TOPICS):
    rows = {"sft": [], "dpo": [], "iopo": [], "mapl_intra": [], "mapl_inter": []}
    for number, topic in enumerate(topics):
        base = f"Write about {topic}."
        upper, lower = ask(f"{base} Use only capital letters."), ask(f"{base} Use no capital letters.")
        loud, quiet = answer(f"IT IS {topic.upper()}."), answer(f"it is {topic}, and that is all.")
        key = {"pair_id": f"pair {topic}"}
        rows["sft"].append({"prompt": upper, "completion": loud, "source": "respond"})
        rows["sft"].append({"prompt": lower, "completion": quiet, "source": "respond_again"})
        source = "worsen" if number % 4 else "cross_check"
        rows["dpo"].append({"prompt": ask(base), "chosen": loud, "rejected": quiet, "source": source, **key})
        rows["iopo"].append({"prompt_1": upper, "response_1": loud, "prompt_2": lower, "response_2": quiet})
        # Some pairs lack some terms.
        if number % 4 != 1:
            sides = {"prompt_chosen": upper, "prompt_rejected": lower}
            rows["mapl_intra"].append({**sides, "response": loud, "condition": "A", **key})
        if number % 2 == 0:
            sides = {"prompt_chosen": lower, "prompt_rejected": upper}
            rows["mapl_intra"].append({**sides, "response": quiet, "condition": "B", **key})
        if number % 3 != 1:
            pair = {"chosen": loud, "rejected": quiet}
            rows["mapl_inter"].append({"prompt": upper, "base_prompt": ask(base), **pair, **key})
    return rows


def sample_datasets(topics=TOPICS):
    return {name: datasets.Dataset.from_list(rows) for name, rows in sample_rows(topics).items()}


def write_build(folder, configs=None, test=True):
    splits = {"train": sample_datasets()} | ({"test": sample_datasets(["snow", "a bell", "maps"])} if test else {})
    listed = []
    for config in configs or splits["train"]:
        files = []
        for split, tables in splits.items():
            # `datasets` keys its cache by the folder's name and the card, so each folder gets names of its own.
            path = f"data/{config}/{split}-{abs(hash(str(folder)))}.parquet"
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            tables[config].to_parquet(folder / path)
            files.append({"split": split, "path": path})
        listed.append({"config_name": config, "data_files": files})
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': listed})}---\n")
    return folder
