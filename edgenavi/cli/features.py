"""The commands `edgenavi features extract` and `edgenavi features render`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.options import Data, Json, split_commas
from edgenavi.cli.output import print_json, print_line, progress_bars, show_logs
from shared.errors import InputError, require_extra

app = typer.Typer()


@app.command(epilog="Example: edgenavi features extract panoramas --encoder clip --out clip.features")
def extract(
    images: Annotated[Path, Argument(metavar="IMAGES", help="A folder of panoramas for each house.")],
    encoder: Annotated[
        str, Option(metavar="NAME", help="resnet152, clip, a Hugging Face repository or a local folder.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The feature file to write.")],
    data: Annotated[
        Path | None, Option(metavar="DIR", help="The houses' graphs, which skyboxes need.")
    ] = None,
    size: Annotated[
        int | None, Option(metavar="PIXELS", help="The side of the encoder's input (default: its own).")
    ] = None,
    device: Annotated[str, Option(help="Where to encode: cpu, cuda or cuda:N.")] = "cpu",
    as_json: Json = False,
) -> None:
    """Encode equirectangular panoramas, Matterport skyboxes or folders of 36 views."""
    require_extra("images", "torch", "PIL", "transformers")
    from edge_client.vision.panoramas import find_panoramas
    from sim_bridges.data.folder import DataFolder

    if out.is_dir():
        raise InputError(f"--out {out}: is a folder; name a file, such as {out / 'views.features'}")
    show_logs()
    index = find_panoramas(images, DataFolder(data) if data else None)

    from edge_client.vision.encoder import Encoder, extract_features

    model = Encoder(encoder, size, device)
    with progress_bars() as bars:
        task = bars.add_task("Panoramas", total=len(index))
        extract_features(index, model, out, lambda: bars.advance(task))
    if as_json:
        print_json({"panoramas": len(index), "width": model.width, "encoder": model.fingerprint})
    else:
        print_line(
            f"Wrote {out}: {len(index):,} panoramas, {model.width} wide, from encoder {model.fingerprint}"
        )


@app.command(epilog="Example: edgenavi features render --data r2r --scenes mp3d --out panoramas")
def render(
    data: Data,
    out: Annotated[Path, Option(metavar="IMAGES", help="The folder to write.")],
    scenes: Annotated[
        Path | None, Option(metavar="DIR", help="The houses' meshes (default: DATA/scenes).")
    ] = None,
    scan: Annotated[str | None, Option(metavar="ID", help="Only this house, or these: A,B.")] = None,
    as_json: Json = False,
) -> None:
    """Render the 36 views of every viewpoint with habitat-sim, for `features extract`."""
    require_extra("images", "PIL")
    from sim_bridges.data.folder import DataFolder
    from sim_bridges.habitat.library import find_scene
    from sim_bridges.habitat.renderer import Renderer, save_views

    folder = DataFolder(data)
    graphs = [folder.graph(name) for name in split_commas(scan) or folder.scans()]
    houses = {graph: find_scene(data, scenes, graph.scan) for graph in graphs}
    viewpoints = sum(len(graph.viewpoints) for graph in houses)
    with Renderer() as renderer, progress_bars() as bars:
        task = bars.add_task("Viewpoints", total=viewpoints)
        for graph, scene in houses.items():
            save_views(renderer, graph, scene, out, lambda: bars.advance(task))
    if as_json:
        print_json({"panoramas": viewpoints})
    else:
        print_line(
            f"Wrote {viewpoints:,} panoramas. Next: edgenavi features extract {out} --encoder NAME --out FILE"
        )
