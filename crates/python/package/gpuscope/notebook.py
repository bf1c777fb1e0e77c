"""Pages that a notebook displays."""

import html
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Page:
    """A part of `gpuscope view`, as one HTML document that makes no network request."""

    html: str = field(repr=False)
    height: int = 640
    """The height of the frame that shows the page, in pixels."""

    def _repr_html_(self) -> str:
        # The sandboxed frame keeps the page's styles out of the notebook, and runs no script.
        style = f"width: 100%; height: {int(self.height)}px; border: 0; resize: vertical"
        return f'<iframe sandbox title="gpuscope" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
