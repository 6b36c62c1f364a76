//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Answer, Api, Asked, Role, list, texts};

pub struct Anthropic;

impl Api for Anthropic {
    fn read(&self, body: &Value, _path: &str) -> Asked {
        let mut items: Vec<_> =
            texts(&body["system"]).into_iter().map(|text| (Role::System, text)).collect();
        for message in list(&body["messages"]) {
            let content = &message["content"];
            let results = list(content).iter().filter(|block| block["type"] == "tool_result");
            items.extend(results.map(|block| (Role::Tool, texts(&block["content"]).concat())));
            match message["role"].as_str() {
                Some("assistant") => items.push((Role::Assistant, texts(content).concat())),
                Some("user") => {
                    items.extend(texts(content).into_iter().map(|text| (Role::User, text)))
                }
                _ => items.push((Role::System, texts(content).concat())),
            }
        }
        Asked {
            items,
            tools: list(&body["tools"]).iter().flat_map(|tool| texts(&tool["name"])).collect(),
            model: texts(&body["model"]).concat(),
            effort: texts(&body["output_config"]["effort"])
                .pop()
                .or(body["thinking"].get("budget_tokens").map(Value::to_string)),
        }
    }

    fn stream(&self, answer: &Answer) -> [Vec<Value>; 3] {
        let mut message = self.whole(answer);
        let (mut block, stop_reason) =
            (message["content"][0].take(), message["stop_reason"].take());
        message["content"] = json!([]);
        let delta = match answer.call {
            Some(_) => {
                json!({"type": "input_json_delta", "partial_json": std::mem::replace(&mut block["input"], json!({})).to_string()})
            }
            None => {
                json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))})
            }
        };
        [
            vec![json!({"type": "message_start", "message": message})],
            vec![
                json!({"type": "content_block_start", "index": 0, "content_block": block}),
                json!({"type": "content_block_delta", "index": 0, "delta": delta}),
            ],
            vec![
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": null}, "usage": message["usage"]}),
                json!({"type": "message_stop"}),
            ],
        ]
    }

    fn whole(&self, Answer { serial, model, text, call, input_tokens }: &Answer) -> Value {
        let (block, stop_reason) = match call {
            Some((name, input)) => (
                json!({"type": "tool_use", "id": format!("toolu_{serial}"), "name": name, "input": input}),
                "tool_use",
            ),
            None => (json!({"type": "text", "text": text}), "end_turn"),
        };
        json!({
            "id": format!("msg_{serial}"), "type": "message", "role": "assistant", "model": model,
            "content": [block], "stop_reason": stop_reason,
            "usage": {"input_tokens": input_tokens, "output_tokens": 1},
        })
    }
}
