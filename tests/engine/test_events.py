import numpy as np

from substrates_rl.engine.events import seat_events


def test_events_go_to_the_seats_that_they_name():
    one, three = np.array(1.0), np.array(3.0)
    events = [
        ("zap", [b"dict", b"source", one, b"target", three]),
        ("eating", [b"dict", b"player_index", three, b"berry_color", one]),
        ("interaction", [b"dict", b"row_player_idx", three, b"row_reward", one]),
        ("player_respawned", [b"dict", b"hunger_timer", b"player_index", one]),
        ("race_start", [b"dict", b"race_number", one]),
    ]
    assert list(seat_events(events)) == [
        ("zap.source", 0),
        ("zap.target", 2),
        ("eating", 2),
        ("interaction.row", 2),
        ("player_respawned", 0),
        ("world.race_start", None),
    ]
