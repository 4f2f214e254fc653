// Draws the plan of the room: the markers, the camera and the objects from above, with the anchor's far edge at the top.

import { byId, setText } from "../dom.js";

const HEAD_FOV = 46; // degrees across, of a 52° diagonal at 16:9
const COLORS = { grid: "#1c2530", marker: "#e9eef4", camera: "#ffc24b", head: "#5ad1ff", object: "#4cd68c" };
const HALF_HEIGHTS = [0.25, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 50]; // half the plan's height, in metres. Fixed steps keep the zoom steady

// Returns the direction of a pose's -Z on the plan, as the canvas measures angles.
function heading([x, y, z, w]) {
  return Math.atan2(2 * (x * x + y * y) - 1, -2 * (x * z + w * y));
}

export function showPlan({ markers, camera, objects }) {
  if (!byId("plan-card").open) return setText(byId("plan-scale"), "");
  const items = objects
    .filter(({ pose, hidden }) => pose && !hidden)
    .map(({ key, pose }) => ({ label: key, pose, ...(key.toLowerCase() === "head" ? { kind: "head", fov: HEAD_FOV } : { kind: "object" }) }));
  if (camera.pose) items.push({ label: "camera", kind: "camera", pose: camera.pose, fov: camera.horizontal_fov });
  const points = [...markers.flat(), ...items.map(({ pose }) => pose.position)];
  const farthest = Math.max(0, ...points.map(([x, , z]) => Math.max(Math.abs(x) * 0.75, Math.abs(z))));
  const halfHeight = HALF_HEIGHTS.find((metres) => metres > farthest * 1.1) ?? HALF_HEIGHTS.at(-1);
  const square = halfHeight <= 0.5 ? 0.1 : halfHeight <= 3 ? 0.5 : 5;
  setText(byId("plan-scale"), `squares of ${square} m`);

  const canvas = byId("plan");
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.translate(width / 2, height / 2);
  const scale = height / 2 / halfHeight;

  context.fillStyle = COLORS.grid;
  for (let line = -30; line <= 30; line++) {
    context.fillRect(line * square * scale, -height, 1, 2 * height);
    context.fillRect(-width, line * square * scale, 2 * width, 1);
  }
  context.fillStyle = COLORS.marker;
  for (const corners of markers) fillPath(context, () => corners.forEach(([x, , z]) => context.lineTo(x * scale, z * scale)));
  const labelled = [];
  for (const item of items) drawItem(context, item, item.pose.position[0] * scale, item.pose.position[2] * scale, labelled);
}

function fillPath(context, trace, alpha = 1) {
  context.globalAlpha = alpha;
  context.beginPath();
  trace();
  context.fill();
  context.globalAlpha = 1;
}

function drawItem(context, { label, kind, pose, fov }, x, y, labelled) {
  context.fillStyle = COLORS[kind];
  if (fov) {
    const [middle, half] = [heading(pose.rotation), (fov * Math.PI) / 360];
    const wedge = () => {
      context.moveTo(x, y);
      context.arc(x, y, 56, middle - half, middle + half);
    };
    fillPath(context, wedge, 0.22);
  }
  fillPath(context, () => context.arc(x, y, fov ? 5 : 3.5, 0, 2 * Math.PI));
  if (!fov && labelled.some(([left, top]) => Math.abs(left - x) < 70 && Math.abs(top - y) < 13)) return;
  labelled.push([x, y]);
  context.font = "12px system-ui, sans-serif";
  Object.assign(context, { strokeStyle: "#0c1015", lineWidth: 3, lineJoin: "round" });
  context.strokeText(label.slice(0, 24), x + 9, y + 4);
  context.fillText(label.slice(0, 24), x + 9, y + 4);
}
