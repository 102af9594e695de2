"""A login window with a live preview, the face's box, prompts and progress.

python examples/window.py USER STORE CAMERA
"""

import sys
import threading
import tkinter as tk
from collections.abc import Callable
from queue import SimpleQueue
from tkinter import ttk

from PIL import Image, ImageOps, ImageTk

from glancekey import Bundle, Cancel, Enroller, GlancekeyError, Hint, Store, Verifier
from glancekey.camera import Camera
from glancekey.liveness import HeadTurn

WIDTH, HEIGHT = 480, 360
ARROWS = {"turn left": "\N{LEFTWARDS ARROW} {}", "turn right": "{} \N{RIGHTWARDS ARROW}"}


class Window(tk.Tk):
    def __init__(self, user: str, folder: str, source: str) -> None:
        super().__init__()
        self.user, self.source = user, source
        self.bundle, self.store = Bundle.load("face"), Store(folder)
        self.cancel = Cancel()
        self.news: SimpleQueue[Callable[[], object]] = SimpleQueue()  # Tk is for one thread only

        self.title(f"glancekey: {user}")
        self.preview = tk.Canvas(self, width=WIDTH, height=HEIGHT, background="#1d2530")
        self.progress = ttk.Progressbar(self, maximum=1)
        self.message = ttk.Label(self, font=("", 14), justify="center", wraplength=WIDTH - 20)
        self.pin = ttk.Entry(self, show="\N{BULLET}", justify="center")
        self.button = ttk.Button(self, command=self.start)
        self.preview.pack()
        self.progress.pack(fill="x")
        for widget in self.message, self.pin, self.button:
            widget.pack(pady=6)
        self.pin.focus()
        self.bind("<Return>", lambda _: self.button.invoke())
        self.protocol("WM_DELETE_WINDOW", lambda: (self.cancel.set(), self.destroy()))
        self.finish("Type your PIN" if self.is_enrolled() else "Choose a PIN")
        self.poll()

    def is_enrolled(self) -> bool:
        return any(entry.user == self.user for entry in self.store.users())

    def start(self) -> None:
        self.button.state(["disabled"])
        threading.Thread(target=self.work, args=[self.pin.get()]).start()
        self.pin.delete(0, "end")

    def work(self, pin: str) -> None:
        options = {"pin": pin, "cancel": self.cancel, "feedback": self.hear}
        try:
            with Camera(self.source, cancel=self.cancel) as camera:
                if self.is_enrolled():
                    verifier = Verifier(self.bundle, self.store, liveness=HeadTurn())
                    verifier.verify(self.user, camera, **options)
                    outcome = f"Welcome, {self.user}"
                else:
                    codes: list[str] = []
                    enroller = Enroller(self.bundle, self.store)
                    enroller.enroll(self.user, camera, show_code=codes.append, **options)
                    outcome = f"Enrolled. Write down your recovery code:\n{codes[0]}"
        except GlancekeyError as error:
            outcome = str(error)
        self.news.put(lambda: self.finish(outcome))

    def hear(self, hint: Hint) -> None:
        self.news.put(lambda: self.draw(hint))

    def poll(self) -> None:
        while not self.news.empty():
            self.news.get()()
        self.after(15, self.poll)

    def draw(self, hint: Hint) -> None:
        """Mirrored, so that the person's left is the screen's."""
        self.message["text"] = ARROWS.get(hint, "{}").format(hint.capitalize())
        self.progress["value"] = hint.progress
        if hint.image is None:
            return
        picture = ImageOps.contain(Image.fromarray(hint.image[:, ::-1]), (WIDTH, HEIGHT))
        self.picture = ImageTk.PhotoImage(picture)  # Tk itself keeps no reference
        self.preview.delete("all")
        self.preview.create_image(WIDTH, 0, image=self.picture, anchor="ne")
        if hint.box:
            left, top, width, height = (n * picture.width / hint.image.shape[1] for n in hint.box)
            corners = WIDTH - left, top, WIDTH - left - width, top + height
            colour = "#3ddc84" if hint.usable else "#ff9f43"
            self.preview.create_rectangle(corners, outline=colour, width=3)

    def finish(self, outcome: str) -> None:
        self.preview.delete("all")
        self.message["text"], self.progress["value"] = outcome, 0
        self.button["text"] = "Log in" if self.is_enrolled() else "Enrol"
        self.button.state(["!disabled"])


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    Window(*sys.argv[1:]).mainloop()
