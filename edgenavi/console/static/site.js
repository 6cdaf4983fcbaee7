// A site as the server describes it, indexed for the map and the panels.

export class Site {
  constructor(view) {
    Object.assign(this, { waypoints: [], lanes: [], closed: [], demonstrations: [], lost: [] }, view);
    this.files = view.version.split("-", 2).join(); // changes only when one of the site's files does
    this.byId = new Map(this.waypoints.map((waypoint) => [waypoint.id, waypoint]));
    this.named = this.waypoints.filter((waypoint) => waypoint.names.length);
    this.links = this.#pairLanes();
    const heights = new Map(this.waypoints.map((waypoint) => [waypoint.floor, waypoint.z]));
    this.floors = [...heights.keys()].sort((a, b) => heights.get(a) - heights.get(b));
  }

  // One link for each two waypoints with lanes between them. A one-way link leads from a to b.
  #pairLanes() {
    const links = new Map();
    for (const waypoint of this.waypoints) waypoint.links = [];
    for (const [lanes, closed] of [
      [this.lanes, false],
      [this.closed, true],
    ]) {
      for (const [a, b] of lanes) {
        const back = links.get(`${b} ${a}`);
        if (back) {
          back.oneWay = false;
        } else {
          const link = { a: this.waypoints[a], b: this.waypoints[b], oneWay: true, closed };
          links.set(`${a} ${b}`, link);
          link.a.links.push(link);
          link.b.links.push(link);
        }
      }
    }
    return [...links.values()];
  }

  link(a, b) {
    return this.byId.get(a)?.links.find((link) => otherEnd(link, this.byId.get(a)).id === b);
  }

  isOpen(a, b) {
    const link = this.link(a, b);
    return a === b || Boolean(link && !link.closed && (!link.oneWay || link.a.id === a));
  }

  label(id) {
    return this.byId.get(id)?.names[0] ?? `waypoint ${id}`;
  }

  // The waypoint's floor, where a site has more than one.
  floorOf(id) {
    return this.floors.length > 1 && this.byId.has(id) ? floorName(this.byId.get(id).floor) : "";
  }

  labelWithFloor(id) {
    return this.floorOf(id) ? `${this.label(id)} (${this.floorOf(id)})` : this.label(id);
  }

  // The server's messages quote waypoints by their ids.
  withNames(message) {
    const named = (quoted, id) => (this.byId.has(id) ? this.label(id) : quoted);
    return message.replace(/(?:waypoint )?(?<!\w)'([^']+)'/g, named);
  }

  // Those that are still on the map.
  points(ids) {
    return ids.map((id) => this.byId.get(id)).filter(Boolean);
  }

  // Returns a job's route on the page's floors, which have names even where the site's have none.
  onFloors(route) {
    const floorAt = (n) => this.byId.get(route[n]?.id)?.floor;
    return route.map((point, n) => ({
      ...point,
      floor: point.floor || (floorAt(n) ?? floorAt(n + 1) ?? floorAt(n - 1) ?? ""),
    }));
  }

  // Returns where a vehicle is, if that is known. Its floor may not be.
  placeOf({ position, waypoint }) {
    return position && { ...position, floor: this.byId.get(waypoint)?.floor };
  }

  metres(route) {
    const points = this.points(route);
    const steps = points
      .slice(1)
      .map((b, n) => Math.hypot(b.x - points[n].x, b.y - points[n].y, b.z - points[n].z));
    return `${Math.round(steps.reduce((sum, step) => sum + step, 0))} m`;
  }

  describeStops(stops) {
    return stops.map((id) => this.labelWithFloor(id)).join(", then ");
  }
}

export const otherEnd = (link, waypoint) => (link.a === waypoint ? link.b : link.a);

export const floorName = (floor) => floor || "No floor";
