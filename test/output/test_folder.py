from dataclasses import replace

from evseg_ros.output.folder import write_results
from evseg_ros.pipeline import Pipeline
from support.blocks import PAIR, World
from support.streams import read_results


def test_each_window_gets_its_own_file_whether_its_masks_are_held_or_new(tmp_path):
    world = World(lambda _: PAIR)
    results = [world.result(index) for index in (10, 11, 12, 20)]
    results[1] = replace(results[1], masks=results[0].masks, objects=results[0].objects)
    write_results(tmp_path, results, Pipeline(), video=False, mcap=False)
    lines, masks = read_results(tmp_path)
    assert [line["stamp_us"] for line in lines] == [result.stamp_us for result in results]
    assert all((mask == result.masks).all() for mask, result in zip(masks, results, strict=True))
