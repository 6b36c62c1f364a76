import createClient from "openapi-fetch";
import type { paths } from "./api.js";

const client = createClient<paths>({ baseUrl: `http://127.0.0.1:${process.env.HOUMAO_PAIR_PORT}` });
for (const { agent_name } of (await client.GET("/houmao/agents")).data?.agents ?? []) {
  const { data } = await client.GET("/houmao/agents/{agent_ref}/activity", { params: { path: { agent_ref: agent_name } } });
  console.log(agent_name, data?.state);
}
