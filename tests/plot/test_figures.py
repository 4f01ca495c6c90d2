import gabora as gb
from gabora.plot.filterbanks import response_figure


def test_the_legend_of_a_response_hides_neither_curves_nor_title():
    bank = gb.Filterbank.random(8, 16, stride=2)
    figure = response_figure(bank, bank.bounds(), "title")
    figure.draw_without_rendering()
    (ax,), (title,) = figure.axes, figure.texts
    legend = ax.get_legend().get_window_extent()
    assert ax.bbox.y1 <= legend.y0 < legend.y1 <= title.get_window_extent().y0
