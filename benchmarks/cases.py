"""The tables of the paper's two case studies, from `<folder>/cases/`."""

from pathlib import Path

import pandas as pd

STUDENTS = ["student-por", "student-mat"]


def load_students(name: str, folder: str | Path) -> tuple[pd.DataFrame, pd.Series]:
    """Cortez and Silva (2008), with the two earlier grades among the features."""
    frame = pd.read_csv(Path(folder, "cases", f"{name}.csv"), sep=";")
    return frame.drop(columns="G3"), frame["G3"].astype(float)


def load_warfarin(folder: str | Path) -> tuple[pd.DataFrame, pd.Series]:
    """Adults of the International Warfarin Pharmacogenetics Consortium (2009) who reached a stable dose."""
    raw = pd.read_csv(Path(folder, "cases", "warfarin.csv.gz"))
    inducers = ["Carbamazepine (Tegretol)", "Phenytoin (Dilantin)", "Rifampin or Rifampicin"]
    X = pd.DataFrame(
        {
            "age": raw["Age"].str[:2].astype(float),  # the start of the decade
            "height": raw["Height (cm)"],
            "weight": raw["Weight (kg)"],
            "bmi": raw["Weight (kg)"] / (raw["Height (cm)"] / 100) ** 2,
            "sex": raw["Gender"],
            "race": raw["Race"],
            "VKORC1": raw["VKORC1 -1639 consensus"],
            "CYP2C9": raw["CYP2C9 consensus"],
            "amiodarone": raw["Amiodarone (Cordarone)"] == 1,
            "enzyme inducer": (raw[inducers] == 1).any(axis="columns"),
            "valve": raw["Valve Replacement"] == 1,
            "heart failure": raw["Congestive Heart Failure and/or Cardiomyopathy"] == 1,
            "diabetes": raw["Diabetes"] == 1,
            "smoker": raw["Current Smoker"] == 1,
        }
    )
    dose = raw["Therapeutic Dose of Warfarin"].rename("weekly dose")
    kept = (
        X.notna().all(axis="columns")
        & dose.notna()
        & raw["Indication for Warfarin Treatment"].notna()
        & (raw["Subject Reached Stable Dose of Warfarin"] == 1)
        & X["CYP2C9"].str.fullmatch(r"\*[123]/\*[123]")
        & (X["age"] >= 20)
        & X["bmi"].between(15, 50)
    )
    return X[kept].round({"bmi": 1}).reset_index(drop=True), dose[kept].reset_index(drop=True)
