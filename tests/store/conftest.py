import pytest

import cbrkit


class Project:
    """A config, its case file and its store, in one directory."""

    config_text = "cases: cars.csv\nproblem: {year: number, fuel: category}\nsolution: {price: number}\n"
    rows = ("2010,diesel,1000", "2012,petrol,2000", "2012,petrol,2000", "2020,diesel,5000")

    def __init__(self, directory):
        self.config_path = directory / "cars.yaml"
        self.store_path = directory / "cars.sqlite"
        self.edit_and_load(self.rows, self.config_text)

    def edit_and_load(self, rows=None, config=None, header="year,fuel,price"):
        if rows is not None:
            self.config_path.with_suffix(".csv").write_text("\n".join([header, *rows]) + "\n")
        if config is not None:
            self.config_path.write_text(config)
        return self.load_engine()

    def load_engine(self):
        return cbrkit.load(self.config_path)

    @staticmethod
    def get_prices(engine):
        return {id: case.solution["price"] for id, case in engine.cases.items()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
