from pathlib import Path

from benchmarks.contenders import SVD, held_out_pairs
from benchmarks.harness import Figures, timed


def _load(folder: str):
    from surprise import Dataset, Reader

    return Dataset.load_from_file(Path(folder, "train.dat"), Reader(sep="::")).build_full_trainset()


def _svd(trainset):
    import surprise

    model = surprise.SVD(SVD["factors"], SVD["epochs"], lr_all=0.01, reg_all=0.05, random_state=0)
    return model.fit(trainset)


def _figures(folder: str, seconds: float, model) -> Figures:
    pairs = zip(*held_out_pairs(folder), strict=True)
    return {"seconds": seconds, "predictions": [model.predict(str(u), str(i)).est for u, i in pairs]}


def svd_fit(folder: str) -> Figures:
    trainset = _load(folder)
    return _figures(folder, *timed(lambda: _svd(trainset), runs=2))
