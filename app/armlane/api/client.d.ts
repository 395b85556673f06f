/** Type declarations for client.js. */

export type Id = string | number;
export type EventType = "click" | "purchase" | "rating" | "dismiss" | "view" | "add_to_cart" | "refund";

export type Value = string | number | boolean;
/** The values of one property of the anchor item. */
export type AnchorReference = { anchor: string };

export interface Operators {
  eq?: Value | AnchorReference;
  ne?: Value | AnchorReference;
  lt?: number | string | AnchorReference;
  lte?: number | string | AnchorReference;
  gt?: number | string | AnchorReference;
  gte?: number | string | AnchorReference;
  in?: Value[] | AnchorReference;
  not_in?: Value[] | AnchorReference;
  contains_all?: Value[] | AnchorReference;
  exists?: boolean;
}

export interface Filter {
  and?: Filter[];
  or?: Filter[];
  not?: Filter;
  [property: string]: Value | AnchorReference | Operators | Filter | Filter[] | undefined;
}

export interface ListOptions {
  n?: number;
  placement?: string;
  filter?: Filter;
  boosts?: { filter: Filter; multiplier: number }[];
  pins?: { item_id: Id; position: number }[];
  max_per_property?: Record<string, number>;
  exclude_event_types?: EventType[];
  repeats?: boolean;
  categories?: string[];
  exclude_categories?: string[];
  candidates?: Id[];
  exclude?: Id[];
  after?: string;
  max_impressions?: number;
}

export interface CallOptions {
  context?: Record<string, string | number | boolean | null>;
  details?: boolean;
  explain?: boolean;
  track?: boolean;
}

export interface PageList extends ListOptions {
  placement: string;
  item_id?: Id;
  item_ids?: Id[];
}

export interface Reason {
  type: "history" | "similar" | "trending" | "arm" | "pinned" | "new_item" | "fallback";
  item_id?: string;
}

export interface ScoredItem {
  item_id: string;
  score: number;
  title?: string | null;
  categories?: string[];
  properties?: Record<string, unknown>;
  reason?: Reason;
}

export interface Recommendation {
  recommendation_id: string;
  user_id: string;
  arm: string;
  epoch: number;
  fallback: boolean;
  items: ScoredItem[];
}

export interface FeedbackFields {
  /** Only a key can report a refund. */
  type?: Exclude<EventType, "refund">;
  value?: number;
  quantity?: number;
  order_id?: Id;
  event_id?: Id;
  timestamp?: Date | string | number;
}

export interface Acknowledgement {
  accepted: number;
  duplicates: number;
  attributed: number;
  rejected: { index: number; reason: string }[];
}

export class Armlane {
  constructor(options: { token: () => Promise<string> | string; url?: string | URL });
  recommend(options?: ListOptions & CallOptions): Promise<Recommendation>;
  similar(itemId: Id | Id[], options?: ListOptions & CallOptions): Promise<Recommendation>;
  page(lists: PageList[], options?: CallOptions): Promise<{ lists: Recommendation[] }>;
  feedback(
    recommendation: Pick<Recommendation, "recommendation_id"> | null,
    itemId: Id,
    fields?: FeedbackFields,
  ): Promise<Acknowledgement>;
  reset(): void;
}

export class ArmlaneError extends Error {
  constructor(status: number, error: { code: string; field: string | null; message: string });
  status: number;
  code: string;
  field: string | null;
}
