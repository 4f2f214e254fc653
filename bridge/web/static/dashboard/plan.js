// The room from above, with the anchor's far edge at the top.

import { byId, setText } from "../dom.js";

const HEAD_FOV = 46; // degrees across, of a 52° diagonal at 16:9
const COLORS = { grid: "#1c2530", marker: "#e9eef4", camera: "#ffc24b", head: "#5ad1ff", object: "#4cd68c" };
const REACHES = [0.25, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 50]; // in steps, so that the view does not breathe

// The direction of a pose's -Z on the plan, as the canvas measures angles.
function heading([x, y, z, w]) {
  return Math.atan2(2 * (x * x + y * y) - 1, -2 * (x * z + w * y));
}

export function showPlan({ markers, camera, objects }) {
  const things = objects
    .filter(({ pose, hidden }) => pose && !hidden)
    .map(({ key, pose }) => ({ label: key, pose, ...(key.toLowerCase() === "head" ? { kind: "head", fov: HEAD_FOV } : { kind: "object" }) }));
  if (camera.pose) things.push({ label: "camera", kind: "camera", pose: camera.pose, fov: camera.horizontal_fov });
  const points = [...markers.flat(), ...things.map(({ pose }) => pose.position)];
  const farthest = Math.max(0, ...points.map(([x, , z]) => Math.max(Math.abs(x) * 0.75, Math.abs(z))));
  const reach = REACHES.find((metres) => metres > farthest * 1.1) ?? REACHES.at(-1);
  const square = reach <= 0.5 ? 0.1 : reach <= 3 ? 0.5 : 5;
  setText(byId("plan-scale"), `squares of ${square} m`);

  const canvas = byId("plan");
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(width / 2, height / 2);
  const scale = height / 2 / reach;

  pen.fillStyle = COLORS.grid;
  for (let line = -30; line <= 30; line++) {
    pen.fillRect(line * square * scale, -height, 1, 2 * height);
    pen.fillRect(-width, line * square * scale, 2 * width, 1);
  }
  pen.fillStyle = COLORS.marker;
  for (const corners of markers) fillPath(pen, () => corners.forEach(([x, , z]) => pen.lineTo(x * scale, z * scale)));
  const labelled = [];
  for (const thing of things) drawThing(pen, thing, thing.pose.position[0] * scale, thing.pose.position[2] * scale, labelled);
}

function fillPath(pen, trace, alpha = 1) {
  pen.globalAlpha = alpha;
  pen.beginPath();
  trace();
  pen.fill();
  pen.globalAlpha = 1;
}

function drawThing(pen, { label, kind, pose, fov }, x, y, labelled) {
  pen.fillStyle = COLORS[kind];
  if (fov) {
    const [middle, half] = [heading(pose.rotation), (fov * Math.PI) / 360];
    const wedge = () => {
      pen.moveTo(x, y);
      pen.arc(x, y, 56, middle - half, middle + half);
    };
    fillPath(pen, wedge, 0.22);
  }
  fillPath(pen, () => pen.arc(x, y, fov ? 5 : 3.5, 0, 2 * Math.PI));
  if (!fov && labelled.some(([left, top]) => Math.abs(left - x) < 70 && Math.abs(top - y) < 13)) return;
  labelled.push([x, y]);
  pen.font = "12px system-ui, sans-serif";
  Object.assign(pen, { strokeStyle: "#0c1015", lineWidth: 3, lineJoin: "round" });
  pen.strokeText(label.slice(0, 24), x + 9, y + 4);
  pen.fillText(label.slice(0, 24), x + 9, y + 4);
}
