"""A film in a notebook or a page, which can be paused and needs no script."""

import base64
import io
from dataclasses import dataclass, field

from PIL import Image, ImageSequence

FRAMES_PER_SECOND = 6

# A browser cannot pause a GIF. So the frames stand in one column, which slides past a window.
# Jupyter drops the <style> of a notebook that it does not trust, which leaves the last frame.
PLAYER = """\
<div class="d2lib-movie"><style>
@keyframes d2lib-movie {{ to {{ background-position: 0 100% }} }}
.d2lib-movie input:checked ~ div {{ animation-play-state: paused !important }}
.d2lib-movie input, .d2lib-movie span {{ display: inline !important }}
.d2lib-movie img {{ opacity: 0; width: 100%; margin: 0 }}
</style><label style="display: block; cursor: pointer"><input type="checkbox" style="display: none">
<span style="display: none">Pause</span>
<div style="max-width: {width}px;
background: url(data:image/png;base64,{column}) 0 0 / 100% auto;
animation: d2lib-movie {seconds:.2f}s steps({count}, jump-none) infinite"
><img style="display: block" src="data:image/png;base64,{still}"
alt="Paths of optimizers growing on a contour map"></div></label></div>"""


def _png(image: Image.Image) -> str:
    file = io.BytesIO()
    image.quantize().save(file, "png")
    return base64.b64encode(file.getvalue()).decode()


@dataclass
class Movie:
    """An animated GIF. It plays as a notebook cell's last value."""

    gif: bytes = field(repr=False)

    def _repr_html_(self) -> str:
        film = Image.open(io.BytesIO(self.gif))
        frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(film)]
        column = Image.new("RGB", (film.width, film.height * len(frames)))
        for i, frame in enumerate(frames):
            column.paste(frame, (0, i * film.height))
        return PLAYER.format(
            width=film.width,
            column=_png(column),
            still=_png(frames[-1]),
            count=len(frames),
            seconds=len(frames) / FRAMES_PER_SECOND,
        )
