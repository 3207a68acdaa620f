"""The three ways into an agent, built alike."""

from langchain.agents import create_agent
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from memwell import MemoryState


def as_(user, thread, **more):
    return {"configurable": {"thread_id": thread, "user_id": user, **more}}


def with_middleware(memory, model, tools=(), **options):
    return create_agent(
        model,
        list(tools),
        middleware=[memory.middleware()],
        checkpointer=memory.checkpointer,
        store=memory.store,
        **options,
    )


def with_nodes(memory, model, tools=()):
    def call_model(state):
        return {"messages": model.invoke(memory.prompt(state, system="Be brief.", tools=tools))}

    builder = StateGraph(MemoryState)
    builder.add_node("model", call_model)
    memory.add_nodes(builder, before="model")
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    return memory.attach(builder)


def with_wrapper(memory, model, tools=()):
    return memory.attach(create_agent(memory.wrap(model), list(tools), system_prompt="Be brief."))


WAYS = [with_middleware, with_nodes, with_wrapper]


def say(graph, text, config):
    return graph.invoke({"messages": text}, config)
