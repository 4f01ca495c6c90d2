import pytest
import torch
from torch.nn.functional import avg_pool2d, max_pool2d

from gabora.dsp.pooling import Pool


@pytest.mark.parametrize("peaks", [True, False])
@pytest.mark.parametrize("cell", [(1, 1), (3, 1), (2, 7), (20, 200)])
def test_blocks_pool_as_the_whole_does(peaks, cell):
    picture, pool = torch.rand(11, 100), Pool(*cell, peaks=peaks)
    for block in picture.split([3, 1, 2, 50, 7, 37], 1):
        pool.add(block)
    expected = (max_pool2d if peaks else avg_pool2d)(picture[None], cell, ceil_mode=True)[0]
    torch.testing.assert_close(pool.result(), expected)
