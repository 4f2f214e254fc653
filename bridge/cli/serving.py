"""Runs the service with its terminal and its web pages."""

from nreal_observer.bridge.cli.greeting import greeting
from nreal_observer.bridge.cli.terminal import Terminal
from nreal_observer.bridge.reports import Notice, Report, StudioReady
from nreal_observer.bridge.running import registered
from nreal_observer.bridge.scene_watcher import SceneWatcher
from nreal_observer.bridge.service import Service
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.server import WebServer


def run_service(settings: Settings, options: WebOptions) -> None:
    has_greeted = False

    def spread(report: Report) -> None:
        nonlocal has_greeted
        web.take(report)
        terminal.show(report)
        if isinstance(report, StudioReady) and not has_greeted:
            assert terminal.ports
            has_greeted = True
            terminal.print(greeting(settings, terminal.ports, web.links))
            if settings.nudges:
                terminal.show(Notice(f"The nudges saved in {options.nudges_file} apply.", is_warning=False))

    with Terminal() as terminal, WebServer(settings, options, terminal.show) as web, registered(web.links.local_port):
        watcher = SceneWatcher(options.scene_file, lambda text: spread(Notice(text)))
        service = Service(settings, spread, web.phone.ports, watcher)
        web.control.order = service.order
        service.run()
