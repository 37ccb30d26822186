import pytest

import cbrkit


def test_information_gain_on_play_tennis_data():
    columns = {
        "outlook": "SSORRROSSRSOOR",
        "humidity": "HHHHNNNHNNNHNH",
        "wind": "WSWWWSSWWWSSWS",
        "play": "NNYYYNYNYYYYYN",
    }
    config = {"problem": dict.fromkeys(["wind", "humidity", "outlook"], "category"), "solution": {"play": "category"}}
    gains = cbrkit.load(config, cases={name: list(values) for name, values in columns.items()}).information_gain()
    assert list(gains) == ["outlook", "humidity", "wind"]
    assert list(gains.values()) == pytest.approx([0.2467, 0.1518, 0.0481], abs=1e-4)
