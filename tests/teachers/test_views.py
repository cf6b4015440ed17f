import types

import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl.teachers.board import EAST, NORTH, SOUTH, WEST, Board, each
from substrates_rl.teachers.view import MapView, Sight
from tests.helpers import KITCHEN

MAZE = """
P#..
.#.#
...#
"""


@pytest.fixture
def maze():
    prefabs = {"P": {"spawn_point"}, "#": {"wall"}}
    return Board(types.SimpleNamespace(map_text=lambda: (MAZE, prefabs)))


def view_at(board, x, y, facing):
    sight = types.SimpleNamespace(board=board, placed=lambda *_: {}, matching=None)
    return MapView(sight, [], {"POSITION": [x, y], "ORIENTATION": facing}, 0)


def places(board, cells):
    return [board.place_of(cell) for cell in each(cells)]


def test_cells_do_not_wrap_round_the_edges(maze):
    assert places(maze, maze.beside(maze.cell(3, 0))) == [(2, 0), (3, 1)]
    assert not maze.moved(maze.cell(0, 1), WEST) and not maze.moved(maze.cell(1, 2), SOUTH)
    assert not maze.cell(4, 0) and not maze.cell(0, -1)


def test_paths_go_round_walls_and_ties_give_every_way(maze):
    floor, start = maze.floor("wall"), maze.cell(0, 0)
    assert floor.bit_count() == 8
    assert maze.ways(start, maze.cell(3, 0), floor) == [SOUTH]
    assert maze.ways(start, maze.cell(3, 0), floor & ~maze.cell(1, 2)) == []
    assert maze.ways(start, maze.cell(3, 2), maze.everywhere) == [EAST, SOUTH]


def test_advice_is_relative_to_where_the_player_faces(maze):
    floor, goal = maze.floor("wall"), maze.cell(3, 0)
    views = [view_at(maze, 0, 0, facing) for facing in (NORTH, EAST, SOUTH, WEST)]
    moves = [view.walk(goal, floor) for view in views]
    assert moves == [["backward"], ["step_right"], ["forward"], ["step_left"]]
    turns = [view.travel(goal, floor) for view in views]
    assert turns == [("turn_left", "turn_right"), ("turn_right",), ("forward",), ("turn_left",)]
    wall = maze.cell(1, 0)
    assert [view.use(wall, floor, "push") for view in views[:2]] == [("turn_right",), ("push",)]


def test_a_beam_stops_at_what_it_hits_and_its_outer_rays_are_shorter(maze):
    view = view_at(maze, 1, 2, NORTH)
    reached = view.beam(NORTH, maze.floor("wall"), 2, 1)
    assert places(maze, reached) == [(0, 1), (1, 1), (2, 1), (0, 2), (2, 2)]


def test_labels_land_where_the_map_has_their_prefabs_whichever_way_a_player_faces():
    adapter = srl.make(KITCHEN, observe=["CELLS"]).adapter
    sight, level = Sight(adapter), adapter.substrate.level(adapter.substrate.default_roles)
    level.reset(0)
    seen = 0
    for _ in range(4):
        level.step(np.array([5, 0]))  # It turns left.
        numbers = {key: level.observe(key, 0).tolist() for key in ("POSITION", "ORIENTATION")}
        stacks = sight.stacks(adapter.read(level, "CELLS", 0)).ravel().tolist()
        view = MapView(sight, stacks, numbers, 0)
        assert view.seen("Self *") == view.here
        assert view.seen("*_dispenser") == sight.board.placed("*_dispenser") & view.all
        seen |= view.seen("*_dispenser")
    assert seen == sight.board.placed("*_dispenser")
