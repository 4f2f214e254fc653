import { byId } from "./dom.js";
import { showComposite } from "./viewer.js";

// OBS may call its page hidden while showing it.
showComposite(byId("screen"), () => "/api/preview?size=full", () => true);
byId("screen").ondblclick = () => document.documentElement.requestFullscreen();
