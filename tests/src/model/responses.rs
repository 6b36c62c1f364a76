//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::{Answer, Api, Asked, Role, list, texts};

pub struct Responses;

impl Api for Responses {
    fn read(&self, body: &Value, _path: &str) -> Asked {
        let mut items = vec![(Role::System, texts(&body["instructions"]).concat())];
        for item in list(&body["input"]) {
            match (item["type"].as_str().unwrap_or("message"), item["role"].as_str()) {
                ("message", Some("user")) => {
                    items.extend(texts(&item["content"]).into_iter().map(|text| (Role::User, text)))
                }
                ("message", Some("assistant")) => {
                    items.push((Role::Assistant, texts(&item["content"]).concat()))
                }
                ("message", _) => items.push((Role::System, texts(&item["content"]).concat())),
                (kind, _) if kind.ends_with("_output") => {
                    items.push((Role::Tool, texts(&item["output"]).concat()))
                }
                (kind, _) if kind.ends_with("_call") => {
                    items.push((Role::Assistant, String::new()))
                }
                _ => {}
            }
        }
        // Codex asks for a thread's title with all its tools attached.
        let wants_a_title = body["text"]["format"].to_string().contains("title");
        let groups =
            list(&body["input"]).iter().chain([body]).flat_map(|holder| list(&holder["tools"]));
        let tools = groups.flat_map(|group| list(&group["tools"]).iter().chain([group]));
        Asked {
            items,
            tools: tools.filter(|_| !wants_a_title).flat_map(|tool| texts(&tool["name"])).collect(),
            model: texts(&body["model"]).concat(),
            effort: texts(&body["reasoning"]["effort"]).pop(),
        }
    }

    fn stream(&self, answer: &Answer) -> [Vec<Value>; 3] {
        let response = self.whole(answer);
        let item = &response["output"][0];
        let text = [
            json!({"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "id": item["id"], "role": "assistant", "content": []}}),
            json!({"type": "response.output_text.delta", "item_id": item["id"], "delta": answer.text}),
        ];
        [
            vec![
                json!({"type": "response.created", "response": {"id": response["id"], "model": answer.model, "created_at": 0}}),
            ],
            if answer.call.is_some() { Vec::new() } else { text.into() },
            vec![
                json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
                json!({"type": "response.completed", "response": response}),
            ],
        ]
    }

    fn whole(&self, Answer { serial, model, text, call, input_tokens }: &Answer) -> Value {
        let (id, call_id) = (format!("item_{serial}"), format!("call_{serial}"));
        let item = match call {
            Some((name, Value::String(input))) => {
                json!({"type": "custom_tool_call", "id": id, "call_id": call_id, "name": name, "input": input, "status": "completed"})
            }
            Some((name, arguments)) => {
                json!({"type": "function_call", "id": id, "call_id": call_id, "name": name, "arguments": arguments.to_string(), "status": "completed"})
            }
            None => {
                json!({"type": "message", "id": id, "role": "assistant", "content": [{"type": "output_text", "text": text, "annotations": []}]})
            }
        };
        json!({
            "id": format!("resp_{serial}"), "model": model, "created_at": 0, "output": [item],
            "usage": {"input_tokens": input_tokens, "output_tokens": 1, "total_tokens": input_tokens + 1},
        })
    }
}
