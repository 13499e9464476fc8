"""What every widget shares: its assets, and a picture and a text for where no widget can run."""

import base64
import io
import warnings
from importlib.resources import files
from typing import Any, ClassVar

import anywidget
from matplotlib.figure import Figure
from PIL import Image

_MAX_PICTURE_BYTES = 150_000  # 200 KB once a notebook has encoded it
_MAX_TEXT_CHARACTERS = 6_000


class Widget(anywidget.AnyWidget):
    """`scripts` and `styles` name files in `static/`, which are joined after `dom.js` and `theme.css`.

    The scripts share one scope, and the last one ends with `export default { render }`.
    """

    scripts: ClassVar[tuple[str, ...]] = ()
    styles: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if "scripts" in vars(cls):  # traitlets makes a further subclass for each instance
            cls._esm, cls._css = _joined("dom.js", *cls.scripts), _joined("theme.css", *cls.styles)
        super().__init_subclass__(**kwargs)

    def figure(self) -> Figure:
        """What the widget shows now, as a static figure."""
        raise NotImplementedError

    def summary(self) -> str:
        """What the widget shows now, as plain text."""
        raise NotImplementedError

    def __repr__(self) -> str:
        text = self.summary()
        return text if len(text) <= _MAX_TEXT_CHARACTERS else text[:_MAX_TEXT_CHARACTERS] + "…"

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
        if (bundle := super()._repr_mimebundle_(**kwargs)) is not None:
            bundle[0]["image/png"] = base64.b64encode(_picture(self.figure())).decode()
        return bundle


def _joined(*names: str) -> str:
    return "\n".join((files("ctxlab.widgets") / "static" / name).read_text(encoding="utf-8") for name in names)


def _picture(figure: Figure) -> bytes:
    """A PNG of bounded size, since a notebook saves one for each display."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # users' scripts
        figure.savefig(drawn := io.BytesIO(), format="png")
    image = Image.open(drawn).convert("RGB")
    while True:
        image.quantize(256, Image.Quantize.MAXCOVERAGE).save(packed := io.BytesIO(), format="png", optimize=True)
        if packed.tell() <= _MAX_PICTURE_BYTES:
            return packed.getvalue()
        image = image.resize((image.width * 4 // 5, image.height * 4 // 5))
