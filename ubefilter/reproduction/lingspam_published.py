"""Tables 2 to 4 of Gómez Hidalgo (2002), as printed."""

from dataclasses import dataclass
from math import inf

from ubefilter.roc.hull import Corner

LEARNERS = {"C45": "C4.5", "NB": "Naive Bayes", "PA": "PART", "SV": "SVM", "RO": "Rocchio"}


@dataclass(frozen=True, slots=True)
class Scenario:
    """A line of Table 4: the best classifier for one cost ratio."""

    cost_ratio: float
    slope: float
    classifier: str
    false_positives: int | None
    recall: float
    precision: float
    weighted_accuracy: float
    total_cost_ratio: float


TABLE_2 = {
    "C45": [
        Corner("C45WE1000", 0.000, 0.523, 36.3, inf),
        Corner("C45WE090", 0.010, 0.886, 18.0, 36.3),
        Corner("C45WE030", 0.012, 0.922, 2.467, 18.0),
        Corner("C45WE010", 0.027, 0.959, 1.833, 2.467),
        Corner("C45WE005", 0.033, 0.970, 0.101, 1.833),
        Corner("C45TH010", 0.191, 0.986, 0.058, 0.101),
        Corner("C45THi020", 0.260, 0.990, 0.023, 0.058),
        Corner("C45MCi100", 1.000, 1.000, 0.0, 0.008),
    ],
    "NB": [
        Corner("AllNeg", 0.000, 0.000, 472.0, inf),
        Corner("NBWE800", 0.002, 0.944, 16.0, 472.0),
        Corner("NBWE600", 0.004, 0.976, 0.48, 16.0),
        Corner("NBWE500", 0.029, 0.988, 0.381, 0.48),
        Corner("NBWE400", 0.050, 0.996, 0.017, 0.381),
        Corner("NBWE200", 0.110, 0.997, 0.009, 0.017),
        Corner("NBTHi020", 0.222, 0.998, 0.003, 0.009),
        Corner("AllPos", 1.000, 1.000, 0.0, 0.003),
    ],
    "PA": [
        Corner("PATH700", 0.000, 0.004, 116.5, inf),
        Corner("PAWE900", 0.006, 0.703, 107.0, 116.5),
        Corner("PAWE100", 0.008, 0.917, 1.913, 107.0),
        Corner("PAWE040", 0.031, 0.961, 1.0, 1.913),
        Corner("PAWE005", 0.058, 0.988, 0.081, 1.0),
        Corner("PAMCi040", 0.206, 1.000, 0.0, 0.081),
    ],
    "SV": [
        Corner("SVWE200", 0.000, 0.917, 5.875, inf),
        Corner("SVWE050", 0.008, 0.964, 1.316, 5.875),
        Corner("SVWE010", 0.027, 0.989, 0.538, 1.316),
        Corner("SVTH001", 0.040, 0.996, 0.044, 0.538),
        Corner("SVWEi005", 0.108, 0.999, 0.008, 0.044),
        Corner("SVTHi005", 0.239, 1.000, 0.0, 0.008),
    ],
}

TABLE_3 = [
    Corner("SVWE200", 0.000, 0.917, 14.75, inf),
    Corner("NBWE600", 0.004, 0.976, 1.25, 14.75),
    Corner("ROTHi020", 0.012, 0.986, 0.357, 1.25),
    Corner("SVTH001", 0.040, 0.996, 0.044, 0.357),
    Corner("SVWEi005", 0.108, 0.999, 0.010, 0.044),
    Corner("PAMCi040", 0.206, 1.000, 0.0, 0.010),
]

TABLE_4 = [
    Scenario(1, 5.014, "NBWE600", None, 0.976, 0.979, 0.992, 22.697),
    Scenario(9, 45.130, "SVWE200", None, 0.917, 1.000, 0.999, 12.048),
    Scenario(999, 5009.538, "SVWE200", None, 0.917, 1.000, 0.999, 12.048),
]
